#!/bin/sh
# Calibrates on 300 frames that are spread over a video file.
# Usage: video.sh MODEL VIDEO OUT.onnx [preset=imagenet ...]
set -eu
model=$1 video=$2 out=$3
shift 3

exec gst-launch-1.0 filesrc location="$video" ! decodebin ! videoconvert \
  ! qpreprocess frames=300 "$@" \
  ! qobserve model="$model" ! qquantize ! qexport location="$out"
