#!/usr/bin/env bash
# Installs what is missing, builds the command line and runs it with the given arguments.
# With none, it runs `voxfuse demo`.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

# The tests are never built here. A folder that has them keeps them; a new one needs no Catch2.
tests=OFF
if [[ -f $build/CTestTestfile.cmake ]]; then tests=ON; fi
set_up voxfuse_cli -DVOXFUSE_ENABLE_IO=ON -DVOXFUSE_ENABLE_TESTS=$tests

(($# > 0)) || set -- demo
exec "$build/bin/voxfuse" "$@"
