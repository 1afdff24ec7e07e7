#!/bin/bash
# Builds against GStreamer 1.28 from conda-forge, and runs the element tests on it.
# Usage: gstreamer.sh FOLDER [PYTEST_ARGUMENT...], with micromamba, after ./run test
# The packages go into FOLDER, unless they are there already.
set -euo pipefail

prefix=$(realpath -m "$1")
shift
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$root/build-gstreamer
cd "$root"

[[ -d $prefix/conda-meta ]] || micromamba create -y -q -p "$prefix" -c conda-forge \
  gstreamer=1.28 gst-plugins-base gst-plugins-good gst-plugins-bad glib json-glib libjpeg-turbo \
  libexif gdk-pixbuf protobuf-c cairo pango libpng yaml pkg-config zlib expat

# The system's protoc-c would write code for another version of the library.
printf "[binaries]\nprotoc-c = '%s'\n" "$prefix/bin/protoc" >"$prefix/native.ini"
export PATH=$prefix/bin:$PATH QCORE_BUILD=$build
[[ -f $build/build.ninja ]] || LDFLAGS=-Wl,-rpath,$prefix/lib meson setup "$build" \
  --native-file "$prefix/native.ini" --werror -Doptimization=1 -Danalytics=enabled \
  -Dvulkan=disabled -Dcuda=disabled -Dintrospection=disabled
ninja -C "$build" pipelines/qcore examples/watch plugins/gstreamer/libgstqcoreoverlay.so

gst-launch-1.0 --version
meson test -C "$build" --suite elements --print-errorlogs
.venv/bin/python -m pytest -q tests/elements -m 'not bindings' "$@"
