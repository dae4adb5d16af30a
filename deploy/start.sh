#!/bin/bash
# Installs what is missing, builds Ostraca and starts a cluster in the background.
#
# Usage: deploy/start.sh [--shards N] [--members N] [--port PORT] [--dir FOLDER]
set -euo pipefail
root=$(dirname "$(dirname "$(readlink -f "$0")")")

"$root/deploy/build.sh"
exec "$root/build/bin/ostraca" up "$@"
