#!/usr/bin/env bash
# Takes voxfuse as a part of the example. FetchContent's project, from a git URL, is built and run.
# It ends in add_subdirectory, so that one is only configured.
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=/dev/null
source "$1"

if [[ $2 == fetch_content ]]; then
  command -v git >/dev/null || exit 77
  # A repository of the files as they are now, committed or not.
  mkdir origin
  cp -R "$root"/{CMakeLists.txt,LICENSE,backends,cmake,core} origin
  git -C origin init --quiet --initial-branch=main
  git -C origin add --all
  git -C origin -c user.name=test -c user.email=test@invalid -c commit.gpgsign=false \
    commit --quiet --message=snapshot
  options=(-DVOXFUSE_URL="file://$scratch/origin" -DBUILD_SHARED_LIBS=ON)
else
  options=(-DVOXFUSE_FOLDER="$root")
fi

# The build type None has no flags, and so compiles fastest.
"${cmake:?}" -S "$root/tests/package/embedded" -B project -DCMAKE_BUILD_TYPE=None \
  -DKokkos_DIR="${kokkos_dir:?}" "${options[@]}"
[[ $2 == fetch_content ]] || exit 0
"$cmake" --build project --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-2}"
project/consumer
