#!/usr/bin/env bash
# Installs what is missing, builds everything and runs ctest with the given arguments.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
# shellcheck source=scripts/test_python.sh
source "$root/scripts/test_python.sh"

python=(-DVOXFUSE_ENABLE_PYTHON=OFF)
if make_test_python; then
  python=(-DVOXFUSE_ENABLE_PYTHON=AUTO -DPython_EXECUTABLE="$test_python/bin/python")
fi
if [[ -z ${FC:-} ]] && ! have gfortran; then install_if_possible gfortran || true; fi
set_up all -DVOXFUSE_ENABLE_IO=ON -DVOXFUSE_ENABLE_TESTS=ON -DVOXFUSE_ENABLE_C=AUTO \
  -DVOXFUSE_ENABLE_FORTRAN=AUTO "${python[@]}"

if [[ -z ${VOXFUSE_TEST_DATA:-} ]]; then
  say "VOXFUSE_TEST_DATA is not set, so the tests of outside data will be skipped."
elif [[ $VOXFUSE_TEST_DATA != /* ]]; then
  export VOXFUSE_TEST_DATA=$PWD/$VOXFUSE_TEST_DATA # ctest runs each test in its own folder
fi
exec ctest --test-dir "$build" --output-on-failure --no-tests=error "$@"
