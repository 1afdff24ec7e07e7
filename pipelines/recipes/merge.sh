#!/bin/sh
# Quantizes with the statistics that shard.sh saved, as if one run had seen all the images.
# Usage: merge.sh MODEL 'PATTERN*.qcal' OUT.onnx
set -eu
model=$1 pattern=$2 out=$3

exec gst-launch-1.0 qmodelsrc location="$model" calibration="$pattern" \
  ! qquantize ! qexport location="$out"
