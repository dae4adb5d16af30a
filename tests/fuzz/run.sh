#!/bin/bash
# run.sh SECONDS [TARGET...]: fuzzes each target, or all, and prints a line for each.
# Fails if any has a finding. README.md lists the variables that it reads.
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")/../..
export program=${FUZZ_PROGRAM:-$root/build-fuzz/bin/fuzz}
export corpora=${FUZZ_CORPORA:-$root/build-fuzz/corpora}
export seconds=${1:?usage: run.sh SECONDS [TARGET...]}
shift
export ASAN_OPTIONS=quarantine_size_mb=32:malloc_context_size=2
export UBSAN_OPTIONS=print_stacktrace=1

row() { printf '%-13s %7s %7s %11s %7s %9s  %s\n' "$@"; }

fuzz() {
  local corpus=$corpora/$1 finding=none TIMEFORMAT='%0R %0U %0S'
  mkdir -p "$corpus"
  { time "$program" --target="$1" --seeds="$corpus" -max_total_time="$seconds" -max_len=4096 \
    -rss_limit_mb=2048 -malloc_limit_mb=512 -detect_leaks=0 -reload=0 -mutate_depth=3 \
    -entropic_scale_per_exec_time=1 \
    -print_funcs=0 -print_final_stats=1 -artifact_prefix="$corpus." "$corpus"; } \
    >"$corpus.log" 2>&1 || finding="see $corpus.log"
  local wall user system runs edges features
  read -r wall user system < <(tail -1 "$corpus.log")
  runs=$(awk '/number_of_executed_units/ { print $2 }' "$corpus.log")
  read -r _ edges _ features < <(grep -aoE 'cov: [0-9]+ ft: [0-9]+' "$corpus.log" | tail -1)
  row "$1" "$wall" $((user + system)) "$runs" "$edges" "$features" "$finding"
  [[ $finding == none ]]
}
export -f row fuzz

row target wall_s cpu_s executions edges features finding
if (($#)); then printf '%s\n' "$@"; else "$program"; fi |
  xargs -P "${FUZZ_JOBS:-$(nproc)}" -I{} bash -c 'fuzz {}'
