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
# shellcheck source=scripts/openmp_kokkos.sh
source "$root/scripts/openmp_kokkos.sh"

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
      if [[ $name == CXX ]]; then rm -rf "$build"/kokkos{,-work}; fi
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

# Whether CMake found a Serial Kokkos among the system's packages, and the user named none.
# Takes the arguments for CMake.
has_default_serial_kokkos() {
  local folder devices
  { read -r folder && read -r devices; } <"$build/kokkos.txt"
  [[ $devices == SERIAL && $folder =~ ^(/usr)?/lib && ! $* =~ -DKokkos_(ROOT|DIR) ]] &&
    ! grep -qsiE '^Kokkos_(ROOT|DIR)=.' "$build/environment.txt"
}

# install_and_configure [cmake arguments]
install_and_configure() {
  local missing=() optional=() name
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
  # No other HDF5 looks where the distribution puts its plug-ins.
  if grep -qs '^/usr/include/hdf5/' "$build/hdf5.txt"; then install_hdf5_plugins; fi
  if has_default_serial_kokkos "$@" && ! have_pip; then install_if_possible pip || true; fi
}

# configure [cmake arguments]
configure() {
  local settings=() extra compiler stamp=$build/configured.txt
  read -ra extra <<<"${VOXFUSE_CMAKE_ARGS:-}"
  set -- "$@" ${extra[@]+"${extra[@]}"}
  forget_stale_configuration
  [[ -f $build/CMakeCache.txt ]] || printf '%s\n' "${settings[@]}" >"$build/environment.txt"
  # A newer checkout may want more packages.
  if [[ ! -f $build/CMakeCache.txt || ! -f $build/kokkos.txt ||
    $root/scripts/packages.sh -nt $stamp || $(<"$stamp") != "$*" ]]; then
    install_and_configure "$@"
  fi
  if has_default_serial_kokkos "$@"; then
    compiler=$(sed -n 's/^CMAKE_CXX_COMPILER:[A-Z]*=//p' "$build/CMakeCache.txt")
    if make_openmp_kokkos "$build/kokkos" "$compiler"; then
      try_configure "$@" -DKokkos_DIR="$build/kokkos/lib/cmake/Kokkos" || fail_to_configure
    fi
  fi
  if [[ ! -f $stamp ]]; then
    sed -n 's/^-- voxfuse: /voxfuse: /p' "$build/configure.log" >&2
    echo "$*" >"$stamp"
  fi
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
