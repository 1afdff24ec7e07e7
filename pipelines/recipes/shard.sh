#!/bin/sh
# Saves the statistics of one part of the images, such as 3/8. merge.sh joins the parts.
# Usage: shard.sh MODEL IMAGES I/N OUT.qcal [preset=imagenet ...]
set -eu
model=$1 images=$2 shard=$3 out=$4
shift 4

exec gst-launch-1.0 -q qimagesrc location="$images" shard="$shard" ! qimagedec ! qpreprocess "$@" \
  ! qobserve model="$model" ! qexport location="$out"
