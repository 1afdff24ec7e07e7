#!/bin/sh
# Draws a detector's boxes, or a classifier's label, on a video, and writes it as Motion JPEG.
# Usage: overlay.sh MODEL VIDEO OUT.mkv [labels-file=classes.txt threshold=0.7 preset=unit ...]
set -eu
model=$1 video=$2 out=$3
shift 3

exec gst-launch-1.0 -e filesrc location="$video" ! decodebin ! videoconvert \
  ! videoflip video-direction=auto ! qinfer model="$model" "$@" \
  ! qoverlay ! videoconvert ! jpegenc ! matroskamux ! filesink location="$out"
