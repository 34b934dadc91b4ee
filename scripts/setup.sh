# shellcheck shell=bash
# What run.sh and test.sh share: install what is missing, configure and build.
# It writes to standard error only. docs/install.md lists the variables that it reads.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${VOXFUSE_BUILD_DIR:-$root/build}
[[ $build == /* ]] || build=$PWD/$build

say() { printf 'voxfuse: %s\n' "$*" >&2; }

fail() {
  say "$*"
  exit 2
}

# shellcheck source=scripts/packages.sh
source "$root/scripts/packages.sh"
# shellcheck source=scripts/gpu_notice.sh
source "$root/scripts/gpu_notice.sh"

# A login node has many cores and many users, and a compiler may take 2 GB.
default_jobs() {
  local cores
  cores=$(getconf _NPROCESSORS_ONLN)
  if have nproc; then cores=$(OMP_NUM_THREADS='' nproc); fi
  echo $((cores < 8 ? cores : 8))
}
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(default_jobs)}

ensure_tools() {
  local missing=()
  if [[ -n ${CXX:-} ]]; then
    have "${CXX%% *}" || fail "CXX is $CXX, but there is no such program."
  elif ! have c++ && ! have g++ && ! have clang++; then
    missing+=(g++)
  fi
  have cmake || missing+=(cmake)
  have ninja || have make || missing+=(ninja)
  ((${#missing[@]} == 0)) || install_or_stop "${missing[@]}"
}

# CMake caches what it found. Start afresh when the user names another compiler or Kokkos, but not
# when a variable is merely unset, as on a compute node where no module is loaded.
forget_stale_configuration() {
  local name setting
  for name in CXX Kokkos_ROOT KOKKOS_ROOT Kokkos_DIR HDF5_ROOT CMAKE_PREFIX_PATH; do
    setting=$name=${!name:-}
    if [[ -n ${!name:-} && -f $build/environment.txt ]] &&
      ! grep -qxF -- "$setting" "$build/environment.txt"; then
      say "$name has changed; configuring $build afresh."
      rm -rf "$build/CMakeCache.txt" "$build/CMakeFiles" "$build/environment.txt"
    fi
    settings+=("$setting")
  done
}

try_configure() {
  local generator=()
  if [[ ! -f $build/CMakeCache.txt && -z ${CMAKE_GENERATOR:-} ]] && have ninja; then
    generator=(-G Ninja)
  fi
  rm -f "$build/missing.txt" "$build/configured.txt"
  cmake -S "$root" -B "$build" ${generator[@]+"${generator[@]}"} "$@" >"$build/configure.log" 2>&1
}

fail_to_configure() {
  cat "$build/configure.log" >&2
  fail "CMake could not configure $build."
}

# configure [cmake arguments]
configure() {
  local settings=() extra missing=() optional=() name
  read -ra extra <<<"${VOXFUSE_CMAKE_ARGS:-}"
  set -- "$@" ${extra[@]+"${extra[@]}"}
  forget_stale_configuration
  if [[ -f $build/CMakeCache.txt && -f $build/configured.txt &&
    $(<"$build/configured.txt") == "$*" ]]; then
    return
  fi
  [[ -f $build/CMakeCache.txt ]] || printf '%s\n' "${settings[@]}" >"$build/environment.txt"

  say "configuring $build"
  if ! try_configure "$@"; then
    if [[ -f $build/missing.txt ]]; then
      while read -r name; do missing+=("$name"); done <"$build/missing.txt"
      install_or_stop "${missing[@]}"
    fi
    if ((${#missing[@]} == 0)) || ! try_configure "$@"; then fail_to_configure; fi
  fi
  if [[ -f $build/optional.txt ]]; then
    while read -r name; do optional+=("$name"); done <"$build/optional.txt"
    if install_if_possible "${optional[@]}"; then try_configure "$@" || fail_to_configure; fi
  fi
  sed -n 's/^-- voxfuse: /voxfuse: /p' "$build/configure.log" >&2
  echo "$*" >"$build/configured.txt"
}

# set_up TARGET [cmake arguments]
set_up() {
  local target=$1 status=0
  shift
  ensure_tools
  mkdir -p "$build" || fail "cannot create $build; set VOXFUSE_BUILD_DIR to a writable folder."
  {
    # Several copies may start at once, as in a job array. Not every file system has locks.
    if have flock; then flock 9 || true; fi
    configure "$@"
    gpu_notice "$build/kokkos.txt"
    cmake --build "$build" --parallel "$jobs" --target "$target" 2>&1 |
      sed -e '/^ninja: no work to do\.$/d' -e '/^\[ *[0-9]*%\] Built target /d' >&2 || status=$?
  } 9>"$build/.lock" </dev/null
  ((status == 0)) || fail "the build failed."
}
