#!/bin/sh
# Makes a model's file a quarter of its size. The arithmetic stays float, so no data is needed.
# Usage: weights-only.sh MODEL OUT.onnx
set -eu
model=$1 out=$2

exec gst-launch-1.0 qmodelsrc location="$model" \
  ! qquantize weights-only=int8 ! qexport location="$out"
