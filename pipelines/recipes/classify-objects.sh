#!/bin/sh
# Finds objects in a video, classifies each of them, and writes the results as JSON Lines. An object
# and its class have the same `region`. The words at the end are the classifier's.
# Usage: classify-objects.sh DETECTOR CLASSIFIER VIDEO OUT.jsonl [object-class=dog top-k=3 ...]
set -eu
detector=$1 classifier=$2 video=$3 out=$4
shift 4

exec gst-launch-1.0 filesrc location="$video" ! decodebin ! qinfer model="$detector" ! queue \
  ! qinfer model="$classifier" inference-region=roi-list batch-size=8 "$@" \
  ! qresultsink location="$out"
