#!/bin/sh
# Shows a camera's video with the model's results. It starts in float, and every 30 observed frames
# moves to an int8 model of the latest 300. The leaky queue drops what the observer has no time for.
# The newest model is also kept in OUT.onnx. SCREEN names another video sink.
# Usage: live-switch.sh MODEL URI OUT.onnx [preset=imagenet ...]
set -eu
model=$1 uri=$2 out=$3
shift 3

exec gst-launch-1.0 -e uridecodebin uri="$uri" ! videoconvert ! tee name=video \
  video. ! queue ! qinfer name=net model="$model" threads=1 "$@" \
  ! qoverlay ! videoconvert ! "${SCREEN:-autovideosink}" \
  video. ! queue leaky=downstream max-size-buffers=1 ! qpreprocess "$@" \
  ! qobserve model="$model" threads=1 interval=30 window=300 ! qquantize ! tee name=models \
  models. ! net.model \
  models. ! qexport location="$out"
