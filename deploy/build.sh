#!/bin/bash
# Installs the packages that are missing and builds the programs into build/bin.
#
# Usage: deploy/build.sh [--tests] [PRESET]
#   --tests  Build the tests and the benchmark too.
#   PRESET   release (the default), or asan, tsan or fuzz, which build into build-PRESET/bin.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
# shellcheck source=deploy/apt.sh
source deploy/apt.sh

tests=OFF
preset=release
for argument in "$@"; do
  case $argument in
    --tests) tests=ON ;;
    release | asan | tsan | fuzz) preset=$argument ;;
    *)
      echo "Usage: deploy/build.sh [--tests] [release|asan|tsan|fuzz]" >&2
      exit 2
      ;;
  esac
done

packages=(
  ccache clang-19 cmake lld-19 ninja-build pkg-config
  libboost1.81-dev libboost-context1.81-dev libboost-program-options1.81-dev libbson-dev
  libcctz-dev libfmt-dev libicu-dev libintelrdfpmath-dev libjemalloc-dev libpcre2-dev
  librocksdb-dev libs2-dev libsnappy-dev libspdlog-dev libssl-dev libstemmer-dev libxxhash-dev
  libyaml-cpp-dev libzstd-dev tzdata zlib1g-dev
)
[[ $tests == OFF ]] || packages+=(libmongoc-dev)
# The sanitizers' runtime, and the program that turns their addresses into lines.
[[ $preset == release ]] || packages+=(libclang-rt-19-dev llvm-19)
need_packages "${packages[@]}"
need_backport libraft-dev 0.22
[[ $tests == OFF ]] || need_backport libcatch2-dev 3

cmake --preset "$preset" --log-level=WARNING -DOSTRACA_TESTS="$tests" >/dev/null
cmake --build --preset "$preset" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
