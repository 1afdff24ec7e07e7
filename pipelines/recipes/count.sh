#!/bin/sh
# Prints each frame's time in seconds, and how many objects of one class it shows. It needs jq.
# Usage: count.sh DETECTOR VIDEO LABEL [labels-file=classes.txt inference-interval=5 ...]
set -eu
model=$1 video=$2 label=$3
shift 3

# A pipe would hide a failure of its first command, so the results go through a file.
results=$(mktemp)
trap 'rm -f "$results"' EXIT
gst-launch-1.0 -q filesrc location="$video" ! decodebin ! qinfer model="$model" "$@" \
  ! qresultsink location="$results"
jq -r --arg wanted "$label" 'select(.generation != null)
  | "\(.timestamp / 1e9) \([.results[] | select(.label == $wanted)] | length)"' "$results"
