#!/bin/sh
# One pass over the images gives STEM.int8.onnx, STEM.tensorrt.onnx and the statistics, STEM.qcal.
# Usage: exports.sh MODEL IMAGES STEM [preset=imagenet ...]
set -eu
model=$1 images=$2 stem=$3
shift 3

exec gst-launch-1.0 qimagesrc location="$images" ! qimagedec ! qpreprocess "$@" \
  ! qobserve model="$model" ! tee name=t \
  t. ! queue ! qquantize platform=onnxruntime ! qexport location="$stem.int8.onnx" \
  t. ! queue ! qquantize platform=tensorrt ! qexport location="$stem.tensorrt.onnx" \
  t. ! queue ! qexport location="$stem.qcal"
