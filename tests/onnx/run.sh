#!/usr/bin/env bash
# Runs ONNX's own tests through the command line: tests/onnx/run.sh PROGRAM [--only REGEX]
#
# The first run installs their Python package, with pip, into $VOXFUSE_ONNX_SUITE.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
tools=${VOXFUSE_ONNX_SUITE:-$here/../../build-onnx-suite}

if ! cmp --silent "$here/requirements.txt" "$tools/requirements.txt"; then
  python3 -m venv --clear "$tools/python"
  "$tools/python/bin/pip" install --quiet --no-compile --requirement "$here/requirements.txt"
  cp "$here/requirements.txt" "$tools"
fi
exec "$tools/python/bin/python" "$here/suite.py" "$@"
