# shellcheck shell=bash
# Installs missing dependencies from Debian or Ubuntu, or names them and stops.

have() { command -v "$1" >/dev/null; }

as_root() {
  if (($(id -u) == 0)); then "$@"; else sudo "$@"; fi
}

# Asks for a password only at a terminal, and only from a member of an administrators' group.
may_install() {
  [[ -z ${VOXFUSE_NO_INSTALL:-} ]] && have apt-get || return 1
  (($(id -u) != 0)) || return 0
  [[ -z ${without_sudo:-} ]] && have sudo || return 1
  sudo -n true 2>/dev/null || [[ -t 2 && " $(id -nG) " =~ \ (sudo|admin)\  ]]
}

apt_update() {
  [[ -z ${apt_is_current:-} ]] || return 0
  # One unreachable third-party source fails the update, though the others can still be used.
  as_root apt-get -qq update >&2 || say "apt-get update failed; trying the lists that apt has."
  apt_is_current=1
}

is_installed() {
  # shellcheck disable=SC2016
  [[ $(dpkg-query -Wf '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

apt_offers() { [[ $(LC_ALL=C apt-cache policy "$1" 2>/dev/null) =~ Candidate:\ [0-9] ]]; }

apt_install() {
  local name wanted=()
  for name in "$@"; do is_installed "$name" || wanted+=("$name"); done
  ((${#wanted[@]} > 0)) || return 0
  apt_update
  say "installing ${wanted[*]}"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 install \
    --no-install-recommends "${wanted[@]}" </dev/null >/dev/null ||
    fail "apt-get could not install ${wanted[*]}."
}

# The newer name of a package where apt offers it, else the older.
newer_or_older() {
  if apt_offers "$1"; then echo "$1"; else echo "$2"; fi
}

debian_package() {
  case $1 in
    Kokkos) newer_or_older libkokkos-dev libtrilinos-kokkos-dev ;;
    Catch2) newer_or_older libcatch2-dev catch2 ;;
    HDF5) echo libhdf5-dev ;;
    parallel-HDF5) echo libhdf5-mpi-dev ;;
    CLI11) echo libcli11-dev ;;
    nlohmann_json) echo nlohmann-json3-dev ;;
    ONNX) echo libonnx-dev ;;
    Protobuf) echo libprotobuf-dev ;;
    NIFTI) echo libnifti2-dev ;;
    PNG) echo libpng-dev ;;
    MPI) echo mpi-default-dev ;;
    ninja) echo ninja-build ;;
    pip) echo python3-pip ;;
    *) echo "$1" ;;
  esac
}

spack_spec() {
  case $1 in
    Kokkos) echo kokkos@5+openmp ;;
    HDF5) echo hdf5~mpi ;;
    parallel-HDF5) echo hdf5+mpi ;;
    PNG) echo libpng ;;
    NIFTI) echo nifti-clib ;;
    g++) echo gcc ;;
    *) tr '[:upper:]_' '[:lower:]-' <<<"$1" ;;
  esac
}

# Takes the names of what the build can do without. Fails if it did not install them.
install_if_possible() {
  local name packages=()
  for name in "$@"; do packages+=("$(debian_package "$name")"); done
  if may_install && (apt_install "${packages[@]}"); then return 0; fi
  say "going on without $*; on Debian or Ubuntu: sudo apt-get install ${packages[*]}"
  return 1
}

# For lzf, which h5py writes, and for LZ4, bzip2, Blosc and ZFP. Debian 12's lzf plug-in needs
# liblzf1 without saying so.
hdf5_plugins=(hdf5-plugin-lzf liblzf1 hdf5-filter-plugin hdf5-filter-plugin-{blosc,zfp}-serial)

# Those that this release of the distribution has.
install_hdf5_plugins() {
  local name wanted=()
  for name in "${hdf5_plugins[@]}"; do
    if is_installed "$name"; then continue; fi
    if may_install; then apt_update; fi
    if apt_offers "$name"; then wanted+=("$name"); fi
  done
  ((${#wanted[@]} == 0)) || install_if_possible "${wanted[@]}" || true
}

# Takes the names of programs and of CMake packages.
install_or_stop() {
  local name packages=() specs=() allowed=''
  if may_install; then
    allowed=1
    apt_update
  fi
  for name in "$@"; do
    packages+=("$(debian_package "$name")")
    specs+=("$(spack_spec "$name")")
  done
  if [[ -n $allowed ]]; then
    apt_install "${packages[@]}"
    return
  fi
  say "missing, and this script may not install it here: $*"
  say "  on Debian or Ubuntu:  sudo apt-get install ${packages[*]}"
  say "  with Spack:           spack install ${specs[*]} && spack load ${specs[*]}"
  fail "or load your site's modules, or add the prefixes to CMAKE_PREFIX_PATH. See docs/install.md."
}

# has_python_headers [PYTHON]
has_python_headers() {
  [[ -f $("${1:-python3}" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]]
} 2>/dev/null
