#!/bin/bash
# Builds in build-address or build-thread, and runs tests under the sanitizers.
# Usage: sanitize.sh address|thread|pipelines|build, after ./run setup
#   address    the C tests and the fuzzer's findings, under AddressSanitizer and UBSan
#   thread     the worker pool and the model switch, under ThreadSanitizer
#   pipelines  the Python tests of the elements, as address; too slow for CI
#   build      only compile for address and thread
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
cd "$root"
export G_SLICE=always-malloc QC_TEST_CASES=100

# The sanitizers of GCC 12 cannot start where addresses are as random as newer kernels make them.
if [[ -z ${QCORE_FIXED_ADDRESSES:-} ]] && setarch -R true 2>/dev/null; then
  QCORE_FIXED_ADDRESSES=1 exec setarch -R "$root/tests/sanitize.sh" "$@"
fi

# Usage: compile FOLDER SANITIZERS TARGET...
compile() {
  build=$root/$1
  [[ -f $build/build.ninja ]] || meson setup "$build" -Db_sanitize="$2" -Db_lundef=false \
    -Doptimization=1 -Dc_args='-g1 -fno-sanitize-recover=all' \
    -Dvulkan=disabled -Dcuda=disabled -Dintrospection=disabled -Dreference=disabled >/dev/null
  ninja -C "$build" --quiet "${@:3}"
  export QCORE_BUILD=$build
}

# Scanning loads every plugin of the system, with its own faults and leaks, so it is done apart.
scan_plugins() {
  GST_PLUGIN_PATH=$build/plugins/gstreamer GST_REGISTRY=$build/gstreamer-registry.bin \
    ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=report_bugs=0 GST_REGISTRY_FORK=no \
    LD_PRELOAD=$(cc -print-file-name="$1") gst-inspect-1.0 qinfer >/dev/null
  export GST_REGISTRY_UPDATE=no
}

compile_address() {
  compile build-address address,undefined pipelines/qcore meson-test-prereq tests/fuzz/replay \
    plugins/qcore-{paddle,tflite}.stamp "$@"
}

compile_thread() {
  compile build-thread thread meson-test-prereq tests/threads/libglib-order.so
}

prepare_address() {
  compile_address "$@"
  scan_plugins libasan.so
  # Only the slow unwinder sees through GLib to the functions that leaks.supp names.
  export ASAN_OPTIONS=exitcode=99:allocator_may_return_null=1:fast_unwind_on_malloc=0
  export UBSAN_OPTIONS=exitcode=99:print_stacktrace=1
  export LSAN_OPTIONS=suppressions=$root/tests/leaks.supp:print_suppressions=0
}

check_address() {
  prepare_address
  # The endurance test reads the counters of glibc's allocator, which the sanitizer replaces.
  meson test -C "$build" --no-rebuild --print-errorlogs --timeout-multiplier 10 --no-suite endurance
  .venv/bin/python -m pytest -q tests/fuzz/test_regressions.py
}

check_thread() {
  compile_thread
  scan_plugins libtsan.so
  export QC_TEST_CASES=40
  export TSAN_OPTIONS=ignore_noninstrumented_modules=1:suppressions=$root/tests/threads/races.supp
  meson test -C "$build" --no-rebuild --print-errorlogs --timeout-multiplier 10 \
    --wrapper "env LD_PRELOAD=$build/tests/threads/libglib-order.so" \
    workers cpu-kernels switch live video
}

check_pipelines() {
  prepare_address examples/watch plugins/gstreamer/libgstqcoreoverlay.so
  # gst-launch-1.0 has no sanitizer of its own, and the leaks tracer reports with a mere warning.
  mkdir -p "$build/bin"
  cat >"$build/bin/gst-launch-1.0" <<WRAPPER
#!/bin/sh
LD_PRELOAD=$(cc -print-file-name=libasan.so) G_DEBUG=fatal-warnings exec $(command -v gst-launch-1.0) "\$@"
WRAPPER
  chmod +x "$build/bin/gst-launch-1.0"
  PATH=$build/bin:$PATH GST_TRACERS=leaks \
    .venv/bin/python -m pytest -q tests/elements -m 'not bindings' "$@"
}

case ${1:-} in
address) check_address ;;
thread) check_thread ;;
pipelines) check_pipelines "${@:2}" ;;
build)
  compile_address
  compile_thread
  ;;
*)
  echo "Usage: sanitize.sh address|thread|pipelines|build" >&2
  exit 2
  ;;
esac
