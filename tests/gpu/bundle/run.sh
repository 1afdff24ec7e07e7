#!/bin/bash
# Usage: run [BACKEND...]    by default, cuda and vulkan
#
# It fails if one of them finds no device. For each: conformance, compute-sanitizer where it
# exists, and latency. Each step's time goes to profiles.txt.
# RUNS, PROFILE_RUNS and BATCH_SIZES change what is timed, and QC_TEST_CASES and VARIANTS what is
# checked.
set -uo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
models=("$here"/models/*.onnx)
read -ra batch_sizes <<<"${BATCH_SIZES:-1 64}"
summary=()
status=0

# Only for our programs: Python must keep the machine's libraries.
bundled() {
  LD_LIBRARY_PATH=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$@"
}

check() {
  local title=$1 report
  shift
  if report=$(bundled "$@" 2>&1); then
    summary+=("$title: passed")
  else
    echo "$report"
    summary+=("$title: FAILED")
    status=1
  fi
}

check_backend() {
  local conformance=("$here/bin/conformance" "$1" --keep-going) tool variant
  local products=(-p /steps/conv -p /steps/aligned-conv)
  check "$1 conformance" "${conformance[@]}" "${models[@]}"
  QCORE_CUDA=dp4a QCORE_VULKAN=plain check "$1 plainer products" "${conformance[@]}" "${products[@]}"
  for variant in ${VARIANTS-0 1 2 3 4 5 6 7}; do
    QCORE_GPU_VARIANT=$variant check "$1 variant $variant" \
      "${conformance[@]}" "${products[@]}" -p /models "${models[@]}"
  done
  if [[ $1 == cuda ]] && command -v compute-sanitizer >/dev/null; then
    for tool in memcheck racecheck synccheck; do
      QC_TEST_CASES=15 check "cuda $tool" \
        compute-sanitizer --tool "$tool" --error-exitcode 1 "${conformance[@]}" -s /long-grid
    done
  fi
}

time_backend() {
  local model size report
  for model in "${models[@]}"; do
    for size in "${batch_sizes[@]}"; do
      report=$(bundled "$here/bin/qcore" bench "$model" --backend "$1" --batch-size "$size" \
        --runs "${RUNS:-200}" 2>&1) || status=1
      [[ $report =~ Latency:?\ +([^$'\n']*) ]] && report=${BASH_REMATCH[1]}
      summary+=("$1 ${model##*/} batch $size: $report")
      bundled "$here/bin/qcore" bench "$model" --backend "$1" --batch-size "$size" \
        --runs "${PROFILE_RUNS:-10}" --profile >>profiles.txt 2>&1 || status=1
    done
  done
}

: >profiles.txt
(($#)) || set -- cuda vulkan
for backend; do
  if ! device=$(bundled "$here/bin/conformance" "$backend" -l 2>&1); then
    summary+=("$backend not run: ${device##*$'\n'}")
    [[ $backend == vulkan ]] &&
      summary+=("NVIDIA's Vulkan driver needs libEGL.so.1 (libegl1), and in a container perhaps VK_DRIVER_FILES")
    status=1
    continue
  fi
  [[ $device =~ \#\ ($backend\ \([^$'\n']*) ]] && summary+=("${BASH_REMATCH[1]}")
  echo "Checking and timing $backend" >&2
  check_backend "$backend"
  time_backend "$backend"
done

if command -v python3 >/dev/null; then
  report=$(python3 "$here/torch_latency.py" "${batch_sizes[*]}" "${models[@]}" 2>&1) || status=1
  summary+=("$report")
fi

printf '%s\n' "${summary[@]}"
exit $status
