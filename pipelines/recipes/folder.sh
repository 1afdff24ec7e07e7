#!/bin/sh
# Calibrates on a folder or a list of images, and writes an int8 model.
# Usage: folder.sh MODEL IMAGES OUT.onnx [preset=imagenet ...]
set -eu
model=$1 images=$2 out=$3
shift 3

exec gst-launch-1.0 qimagesrc location="$images" ! qimagedec ! qpreprocess "$@" \
  ! qobserve model="$model" ! qquantize ! qexport location="$out"
