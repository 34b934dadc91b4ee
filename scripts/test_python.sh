# shellcheck shell=bash
# The virtual environment in which test.sh builds and tests the Python package.

test_python=${VOXFUSE_TEST_PYTHON:-${build:?}/python-env}
[[ $test_python == /* ]] || test_python=$PWD/$test_python

# Makes it unless it is there, or says why not and fails. One that the user made is left as it is.
make_test_python() {
  local wanted=${root:?}/tests/python/requirements.txt stamp=$test_python/voxfuse-requirements.txt why
  if [[ ${VOXFUSE_TEST_PYTHON:-} == none ]]; then return 1; fi
  if [[ -x $test_python/bin/python ]] && { [[ ! -f $stamp ]] || cmp -s "$wanted" "$stamp"; }; then
    return 0
  fi
  if [[ -n ${VOXFUSE_NO_INSTALL:-} ]]; then
    why="VOXFUSE_NO_INSTALL forbids installing PyTorch."
  else
    if ! has_python_headers || ! python3 -c 'import ensurepip' 2>/dev/null; then
      install_if_possible python3-dev python3-venv || true
    fi
    say "installing PyTorch and more in $test_python; VOXFUSE_TEST_PYTHON=none saves those 6 GB."
    if mkdir -p "$test_python" && : >"$stamp" && python3 -m venv "$test_python" >&2 &&
      "$test_python/bin/python" -m pip install --quiet --no-compile --retries 1 \
        --disable-pip-version-check --requirement "$wanted" >&2; then
      cp "$wanted" "$stamp"
      return
    fi
    why="they could not be installed. The next run tries again."
  fi
  say "going on without the Python package's tests: $why"
  return 1
}
