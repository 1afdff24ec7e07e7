#!/bin/bash
# Runs the element tests under AddressSanitizer, with its leak check, and GStreamer's leaks tracer.
# Usage: sanitize.sh [PYTEST_ARGUMENT...], after ./run test has installed the packages
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
build=$root/build-address
cd "$root"

[[ -f $build/build.ninja ]] || meson setup "$build" -Db_sanitize=address -Db_lundef=false \
  -Doptimization=1 -Ddebug=true -Dvulkan=disabled -Dcuda=disabled -Dintrospection=disabled
ninja -C "$build" pipelines/qcore examples/watch plugins/gstreamer/libgstqcoreoverlay.so

# gst-launch-1.0 has no sanitizer of its own, and the tracer reports with a mere warning.
mkdir -p "$build/bin"
cat >"$build/bin/gst-launch-1.0" <<WRAPPER
#!/bin/sh
LD_PRELOAD=$(cc -print-file-name=libasan.so) G_DEBUG=fatal-warnings exec $(command -v gst-launch-1.0) "\$@"
WRAPPER
chmod +x "$build/bin/gst-launch-1.0"

export PATH=$build/bin:$PATH QCORE_BUILD=$build
export GST_TRACERS=leaks GST_REGISTRY_FORK=no G_SLICE=always-malloc
export ASAN_OPTIONS=exitcode=99:fast_unwind_on_malloc=0:malloc_context_size=40
export LSAN_OPTIONS=suppressions=$root/tests/elements/leaks.supp:print_suppressions=0

# Scanning loads every plugin of the system, with its own leaks, so it is done apart.
GST_PLUGIN_PATH=$build/plugins/gstreamer GST_REGISTRY=$build/gstreamer-registry.bin \
  ASAN_OPTIONS=detect_leaks=0 LD_PRELOAD=$(cc -print-file-name=libasan.so) gst-inspect-1.0 qinfer >/dev/null

meson test -C "$build" --suite elements --print-errorlogs
.venv/bin/python -m pytest -q tests/elements -m 'not bindings' "$@"
