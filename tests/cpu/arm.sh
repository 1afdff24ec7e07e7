#!/bin/sh
# Cross-compiles the kernel test for AArch64, and runs it under qemu-user on processors with no
# extension, with the dot product, and with int8 matrices.
#
# Usage: tests/cpu/arm.sh [BUILD_FOLDER]
# Needs: gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user, and this machine's GLib headers.
set -eu

root=$(cd "$(dirname "$0")/../.." && pwd)
build=${1:-$root/build/arm}
compiler=aarch64-linux-gnu-gcc

for tool in $compiler qemu-aarch64; do
  if ! command -v "$tool" >/dev/null; then
    echo "$0: $tool is missing; install gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user" >&2
    exit 1
  fi
done

mkdir -p "$build"
cd "$build"
rm -f ./*.o
ln -sfn "$root" source

# Objects are named after their whole path, since several folders have a qc-conv.c or the like.
# Some kernels are left without forced inlining, which saves half a minute; cross.sh has it for all.
compile="$compiler -std=gnu11 -O2 -Wall -Werror -ffp-contract=off -fno-math-errno \
  -DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_74 -DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_74 \
  -ffunction-sections -fdata-sections -Isource/libqcore $(pkg-config --cflags gio-2.0)"
export compile
# shellcheck disable=SC2016
printf '%s\n' source/libqcore/cpu/neon/*.c source/libqcore/cpu/drivers/*.c source/libqcore/cpu/reference/*.c \
  source/libqcore/cpu/*.c source/libqcore/runtime/qc-plan.c source/libqcore/runtime/qc-step.c \
  source/libqcore/threads/qc-parallel.c \
  source/libqcore/base/qc-isa.c source/libqcore/base/qc-shape.c source/libqcore/base/qc-tensor.c \
  source/tests/cpu/cases.c source/tests/cpu/layers.c \
  source/tests/cpu/small-glib.c source/tests/cpu/test-kernels.c |
  xargs -P "$(nproc)" -n 1 sh -c '
    case $0 in *winograd* | *i8mm*) quick=-DQC_DEBUG_BUILD=1 ;; esac
    $compile ${quick:-} -c "$0" -o "$(echo "$0" | tr / -).o"'
# What only an error would call is left unresolved.
$compiler -static -Wl,--gc-sections,--unresolved-symbols=ignore-all ./*.o -lm -o test-kernels

export QC_TEST_CASES="${QC_TEST_CASES:-100}"
unset QCORE_CPU

# Usage: check PROCESSOR KERNEL_THAT_MUST_RUN [TEST...]
check() {
  processor=$1 kernel=$2
  shift 2
  echo "$processor"
  status=0
  qemu-aarch64 -cpu "$processor" ./test-kernels "$@" >log || status=$?
  cat log
  [ $status = 0 ] || exit $status
  grep -qx "# ran $kernel" log || { echo "$0: $kernel did not run on $processor" >&2; exit 1; }
}

# An extension changes only these kernels.
check cortex-a53 gemm-neon
check cortex-a76 gemm-neondot /neon/conv /neon/depthwise /neon/direct-depthwise /neon/chain
check max gemm-i8mm /neon/conv /neon/chain
