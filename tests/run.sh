#!/bin/bash
# Installs what is missing, builds everything and runs every test.
#
# Usage: tests/run.sh [release|asan|tsan] [CTEST_OPTION...]
#   tests/run.sh asan -R unit    The unit tests, under AddressSanitizer and UBSan.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
# shellcheck source=deploy/apt.sh
source deploy/apt.sh

preset=release
if [[ $# -gt 0 && $1 != -* ]]; then
  preset=$1
  shift
fi
folder=build-$preset
[[ $preset != release ]] || folder=build

need_packages dpkg-dev file # For the test of the package.
command -v openssl >/dev/null || need_packages openssl
command -v node >/dev/null || need_packages nodejs
command -v npm >/dev/null || need_packages npm
command -v "${OSTRACA_TEST_CHROMIUM:-chromium}" >/dev/null || need_packages chromium
if [[ tests/clients/package-lock.json -nt tests/clients/node_modules/.package-lock.json ]]; then
  (cd tests/clients && npm ci --no-audit --no-fund)
fi

deploy/build.sh --tests "$preset"
export TSAN_OPTIONS="suppressions=$PWD/tests/tsan.supp ${TSAN_OPTIONS:-}"
# One at a time: the cluster tests measure how long a failover takes.
ctest --test-dir "$folder" --output-on-failure --no-tests=error "$@"
