#!/bin/sh
# Blurs what a matting network calls background, and writes 640x360 Motion JPEG. The picture is
# blurred by shrinking and enlarging it; the matte becomes the alpha of a sharp copy on top.
# Usage: blur.sh MODEL VIDEO OUT.mkv [preset=unit ...]
set -eu
model=$1 video=$2 out=$3
shift 3
size=width=640,height=360

exec gst-launch-1.0 -e filesrc location="$video" ! decodebin ! videoconvert \
  ! videoflip video-direction=auto ! videoscale method=bilinear2 \
  ! video/x-raw,format=I420,$size,pixel-aspect-ratio=1/1 ! tee name=video \
  video. ! queue ! videoscale method=bilinear2 ! video/x-raw,width=32,height=18 \
  ! videoscale method=catrom ! video/x-raw,$size ! mix. \
  video. ! queue ! alphacombine name=person ! queue ! mix. \
  video. ! queue ! qpreprocess resize=stretch "$@" ! qexec model="$model" ! qtensorvideo \
  ! videoscale add-borders=false ! videoconvert \
  ! video/x-raw,format=GRAY8,$size,colorimetry=bt601 ! person.alpha \
  compositor name=mix ! videoconvert ! jpegenc ! matroskamux ! filesink location="$out"
