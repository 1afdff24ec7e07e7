#!/bin/bash
# Shows four cameras in a grid, with the results of one model that they share. A camera is a URI,
# such as v4l2:///dev/video0 or rtsp://... Its leaky queue drops what the model has no time for.
# SCREEN names another video sink.
# Usage: grid.sh MODEL URI URI URI URI [threshold=0.7 backend=vulkan batch-size=4 ...]
set -eu
model=$1 uris=("$2" "$3" "$4" "$5")
shift 5

tiles=() branches=()
for i in 0 1 2 3; do
  column=$((i % 2)) row=$((i / 2))
  tiles+=("sink_$i::"{xpos=$((640 * column)),ypos=$((360 * row)),width=640,height=360}
    "sink_$i::sizing-policy=keep-aspect-ratio")
  branches+=(uridecodebin uri="${uris[i]}" ! queue leaky=downstream max-size-buffers=1
    ! qinfer model="$model" model-instance-id=grid "$@"
    ! videoconvertscale ! "video/x-raw,height=360,pixel-aspect-ratio=1/1" ! qoverlay ! "grid.sink_$i")
done

exec gst-launch-1.0 -e compositor name=grid background=black "${tiles[@]}" \
  ! video/x-raw,width=1280,height=720 ! videoconvert ! "${SCREEN:-autovideosink}" "${branches[@]}"
