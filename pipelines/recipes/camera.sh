#!/bin/sh
# Calibrates on two frames a second from a camera, such as v4l2:///dev/video0 or an rtsp:// URI.
# With -e, Ctrl-C ends the stream, and the model is written.
# Usage: camera.sh MODEL URI OUT.onnx [preset=imagenet ...]
set -eu
model=$1 uri=$2 out=$3
shift 3

exec gst-launch-1.0 -e uridecodebin uri="$uri" ! videoconvert ! qpreprocess frames=300 "$@" \
  ! qobserve model="$model" ! qquantize ! qexport location="$out"
