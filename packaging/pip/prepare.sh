#!/usr/bin/env bash
# Gives $VOXFUSE_BUILD_DIR what scripts/run.sh would, but never through sudo: prepare.sh PYTHON
set -euo pipefail
without_sudo=1
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/setup.sh"

has_python_headers "$1" || install_or_stop python3-dev
ensure_tools
mkdir -p "$build"
configure -DVOXFUSE_ENABLE_TESTS=OFF
gpu_notice "$build/kokkos.txt"
