#!/bin/sh
# Paddle's recipe for static quantization: Lanczos to 224x224, CHW, (x - 128) / 128, ten batches of
# ten images, and KL thresholds. Statistics do not depend on batches, so that is the first hundred.
#
#   paddle-static-kl.sh MODEL LIST OUTPUT [METHOD]
#
# LIST has "path<TAB>label" on each line. KL ruins networks with ReLU6, such as MobileNetV2: give
# "auto" as METHOD for those. docs/paddle.md has the figures.
set -eu

if [ $# -lt 3 ] || [ $# -gt 4 ]; then
  echo "usage: $0 MODEL LIST OUTPUT [METHOD]" >&2
  exit 2
fi

exec qcore quantize --num-buffers 100 \
  --resize stretch --filter lanczos --width 224 --height 224 --layout nchw --mean 128 --std 128 \
  --method "${4:-kl-paddle}" --format paddle -o "$3" -- "$1" "$2"
