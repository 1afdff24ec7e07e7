#!/bin/bash
# Runs the thread pool and the model switch under ThreadSanitizer.
# Usage: sanitize.sh, after ./run test has installed the packages
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
build=$root/build-thread
cd "$root"

[[ -f $build/build.ninja ]] || meson setup "$build" -Db_sanitize=thread -Db_lundef=false \
  -Doptimization=1 -Ddebug=true -Dvulkan=disabled -Dcuda=disabled -Dintrospection=disabled
ninja -C "$build" tests/threads/libglib-order.so

export G_SLICE=always-malloc QC_TEST_CASES=100
export TSAN_OPTIONS=ignore_noninstrumented_modules=1:suppressions=$root/tests/threads/stock.supp
meson test -C "$build" --print-errorlogs --timeout-multiplier 10 \
  --wrapper "env LD_PRELOAD=$build/tests/threads/libglib-order.so" cpu-kernels switch live video
