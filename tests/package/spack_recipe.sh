#!/usr/bin/env bash
# CMake ignores an option that does not exist, so a renamed one would break the recipe silently.
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"

repository=$(sed -n 's|^ *voxfuse: [$]env/||p' "$root/spack.yaml")
[[ -f $root/$repository/repo.yaml ]] || fail "spack.yaml names no repository: '$repository'"
# `spack change` keeps what the root asks of its dependencies, whatever the new variants need.
if grep -E '^ *- voxfuse.*\^' "$root/spack.yaml"; then fail "spack.yaml pins a dependency"; fi
recipe=$(tr -d ' \n' <"$root/$repository/packages/voxfuse/package.py")

options=$(grep -oE 'define(_from_variant)?\("[^"]+"' <<<"$recipe" | cut -d'"' -f2)
[[ $options == *VOXFUSE_ENABLE_TESTS* ]] || fail "the recipe does not switch the tests"
for option in $options; do
  [[ $option == CMAKE_CXX_COMPILER || $option == BUILD_SHARED_LIBS ]] ||
    grep -qE "^(option|set)\($option " "$root/CMakeLists.txt" ||
    fail "the recipe sets $option, which CMakeLists.txt does not declare"
done

variants=$(grep -oE 'define_from_variant\("[^"]+","[^"]+"' <<<"$recipe" | cut -d'"' -f4)
for variant in $variants; do
  [[ $recipe == *"variant(\"$variant\","* ]] || fail "the recipe has no variant $variant"
done

# Each GPU back end that the library has kernels for needs a variant. Spack's word for HIP is rocm.
mapfile -t backends < <(grep -oP 'Kokkos_ENABLE_\K\w+' "$root/backends/CMakeLists.txt" |
  sed 's/HIP/ROCM/' | tr '[:upper:]' '[:lower:]')
((${#backends[@]} > 0)) || fail "backends/CMakeLists.txt names no back end"
python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' || exit 77
python3 -B "$root/tests/package/spack_recipe.py" "$root/$repository/packages/voxfuse/package.py" \
  openmp "${backends[@]}"
