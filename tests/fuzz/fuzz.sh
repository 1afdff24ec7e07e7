#!/bin/bash
# Usage: fuzz.sh TARGET [SECONDS [LIBFUZZER_OPTION...]]
# Fuzzes one parser under AddressSanitizer and UndefinedBehaviorSanitizer; see docs/contributing.md.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$root/build-fuzz
target=${1:?name a target}
seconds=${2:-600}
shift $(($# < 2 ? $# : 2))

if [[ ! -f $build/build.ninja ]]; then
  CC=clang meson setup "$build" "$root" -Dvulkan=disabled -Dcuda=disabled -Dintrospection=disabled \
    -Doptimization=1 -Db_lundef=false -Db_sanitize=address,undefined \
    -Dc_args='-gline-tables-only -fsanitize=fuzzer-no-link -fno-sanitize-recover=all'
fi
ninja -C "$build" tests/fuzz/fuzzer plugins/qcore-{paddle,tflite}.stamp
[[ -d $build/seeds ]] || "$root/run" python "$root/tests/fuzz/seeds.py" "$build"
mkdir -p "$build/corpus/$target" "$build/findings"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$build/workspace/." "$scratch"
cd "$scratch"

# A large allocation fails, as under a cap on memory. That must end in an error, not an abort.
export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=64:handle_sigtrap=1
export UBSAN_OPTIONS=print_stacktrace=1
export LSAN_OPTIONS=suppressions=$root/tests/leaks.supp
# Only the slow unwinder sees through GLib to the function that is named there.
[[ $target != dumps && $target != pir ]] || ASAN_OPTIONS+=:fast_unwind_on_malloc=0
export G_SLICE=always-malloc QCORE_FUZZ_TARGET=$target
"$build/tests/fuzz/fuzzer" -max_total_time="$seconds" -timeout=60 -malloc_limit_mb=100000000 \
  -len_control=0 -print_final_stats=1 -artifact_prefix="$build/findings/$target-" \
  "$@" "$build/corpus/$target" "$build/seeds/$target"
