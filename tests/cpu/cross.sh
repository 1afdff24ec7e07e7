#!/bin/bash
# Cross-builds the library, elements and command against Debian's arm64 packages, in build-arm64,
# and runs them under qemu-user: the C tests of the backend, the conformance suite, and the main job.
# Each model must then give the same bytes on Arm, with each extension, as in this machine's build.
#
# Usage: tests/cpu/cross.sh [PHOTOS MODEL.onnx...]
# Needs: Debian, a finished ./run setup, and about a quarter of an hour of one core. It installs nothing.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$root/build-arm64
sysroot=$work/sysroot
build=$work/build
libraries=$sysroot/usr/lib/aarch64-linux-gnu:$sysroot/lib/aarch64-linux-gnu
processors=(cortex-a53 cortex-a76 max) # no extension, the dot product, and int8 matrices

packages=(
  libglib2.0-dev libjson-glib-dev libgstreamer1.0-dev libgstreamer-plugins-base1.0-dev
  libjpeg-dev libpng-dev libexif-dev libgdk-pixbuf-2.0-dev libprotobuf-c-dev libyaml-dev
)

# APT gets a state of its own, in which nothing is installed.
unpack_packages() {
  local state=$work/apt package
  local options=(
    -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=true
    -o APT::Sandbox::User="$(id -un)" -o Dir::State="$state" -o Dir::State::status="$state/status"
    -o Dir::Cache="$state"
  )

  mkdir -p "$state"/{lists,archives}/partial "$sysroot.part"
  touch "$state/status"
  apt-get "${options[@]}" update
  apt-get "${options[@]}" install -y --download-only --no-install-recommends "${packages[@]}"
  for package in "$state"/archives/*.deb; do
    case ${package##*/} in
    *llvm* | *mesa-dri* | *python* | *perl* | libz3* | libicu*) ;; # large, and never linked
    *) dpkg-deb -x "$package" "$sysroot.part" ;;
    esac
  done
  mv "$sysroot.part" "$sysroot"
}

build_for_arm() {
  cat >"$work/cross.ini" <<INI
[binaries]
c = 'aarch64-linux-gnu-gcc'
ar = 'aarch64-linux-gnu-ar'
pkgconfig = 'pkg-config'

[built-in options]
c_args = ['-idirafter', '$sysroot/usr/include', '-idirafter', '$sysroot/usr/include/aarch64-linux-gnu']
c_link_args = ['-Wl,-rpath-link,$libraries']

[properties]
sys_root = '$sysroot'
pkg_config_libdir = ['$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig', '$sysroot/usr/share/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
INI
  [[ -f $build/build.ninja ]] ||
    meson setup "$build" "$root" --cross-file "$work/cross.ini" --werror --auto-features=disabled
  ninja -C "$build" pipelines/qcore tests/gpu/conformance \
    tests/cpu/test-{kernels,extremes,activation,backends}
}

# Usage: emulate PROCESSOR PROGRAM [ARGUMENT...]
# GStreamer must scan plugins in the process, since the system cannot start an Arm helper.
emulate() {
  env -u QCORE_CPU -u GST_PLUGIN_PATH -u LD_LIBRARY_PATH GST_REGISTRY="$work/registry.bin" GST_REGISTRY_FORK=no \
    qemu-aarch64 -cpu "$1" -L "$sysroot" "$build/$2" "${@:3}"
}

run_tests() {
  local processor
  export QC_TEST_CASES=${QC_TEST_CASES:-100}
  for processor in "${processors[@]}"; do
    echo "== The backend's tests on $processor"
    emulate "$processor" tests/cpu/test-kernels --quiet
    emulate "$processor" tests/cpu/test-extremes --quiet
  done
  emulate max tests/cpu/test-activation --quiet
  emulate max tests/cpu/test-backends --quiet
  echo "== The conformance suite"
  emulate max tests/gpu/conformance cpu --quiet
}

# Usage: check_model PHOTOS MODEL
check_model() {
  local native=$root/build/pipelines/qcore folder processor
  local photos=("$2" "$1" --preset imagenet --num-buffers 2 --quiet)
  folder=$work/$(basename "$2" .onnx)

  echo "== $2"
  rm -rf "$folder"
  mkdir "$folder"
  emulate max pipelines/qcore quantize "${photos[@]}" --no-check -o "$folder/int8.onnx"
  "$native" preprocess "${photos[@]}" -o "$folder/input.npy"
  "$native" run "$folder/int8.onnx" "$folder/input.npy" --backend cpu -o "$folder/native"
  for processor in "${processors[@]}"; do
    emulate "$processor" pipelines/qcore run "$folder/int8.onnx" "$folder/input.npy" -o "$folder/$processor"
    diff -r "$folder/native" "$folder/$processor"
    echo "The outputs on $processor are the same"
  done
}

[[ -d $sysroot ]] || unpack_packages
build_for_arm
run_tests
for model in "${@:2}"; do
  check_model "$1" "$model"
done
