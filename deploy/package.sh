#!/bin/bash
# Installs what is missing, builds Ostraca and makes build/ostraca_VERSION_ARCHITECTURE.deb.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
# shellcheck source=deploy/apt.sh
source deploy/apt.sh

need_packages dpkg-dev file
deploy/build.sh
cpack --config build/CPackConfig.cmake
