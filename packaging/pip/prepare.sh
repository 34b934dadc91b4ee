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
# pip shows nothing of a build that succeeds.
if has_default_serial_kokkos; then
  cat "$build/kokkos-work/log" >&2 || true
  fail "the package would use one core. Set Kokkos_ROOT to a Kokkos for more, or to /usr to accept that."
fi
gpu_notice "$build/kokkos.txt"
