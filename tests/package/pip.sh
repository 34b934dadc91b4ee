#!/usr/bin/env bash
# Installs a wheel made from the sdist into a new environment, and uses it there: pip.sh TOOLCHAIN PYTHON
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=/dev/null
source "$1"

expect_status 0 "$2" -m build --sdist --outdir dist "$root"
mkdir source
tar -xzf dist/*.tar.gz -C source --strip-components=1
[[ -z $(find source -name 'build-*' -o -name '*.o') ]] || fail "the sdist holds build folders"

# With the build folder at the same place in the source, a compiler cache has all but the bindings.
folder=$(realpath --relative-to="$root" "${build:?}")
[[ $folder != ..* ]] || folder=build
export CCACHE_BASEDIR=$scratch/source
export CMAKE_ARGS=-DVOXFUSE_WARNINGS_AS_ERRORS=${warnings_as_errors:?}
unset VOXFUSE_CMAKE_ARGS PYTHONPATH OMP_NUM_THREADS
expect_status 0 "$2" -m build --wheel --outdir dist -Cbuild-dir="$scratch/source/$folder" source
rm -rf source

"$2" -m venv --without-pip environment
expect_status 0 "$2" -m pip --python environment/bin/python install --no-compile dist/*.whl
expect_status 0 environment/bin/voxfuse --version
expect_status 0 environment/bin/python - "$root/tests/io/fixtures/onnx/unet.script_13_open.onnx" \
  "${has_onnx:?}" <<'END'
import importlib.metadata as metadata, importlib.resources, sys
import numpy as np, voxfuse as vf

assert metadata.version("voxfuse") == vf.__version__
assert [it.name for it in metadata.entry_points(group="torch_dynamo_backends")] == ["voxfuse"]
assert (importlib.resources.files(vf) / "py.typed").is_file()
assert vf._core.has_openmp or vf.default_device() != "cpu"
assert vf.conv3d(np.ones((2, 3, 3, 3)), np.ones((1, 2, 3, 3, 3))) == 54
assert sys.argv[2] != "ON" or vf.load(sys.argv[1])(np.ones((8, 8, 8))).shape == (1, 2, 8, 8, 8)
END
