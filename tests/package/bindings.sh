#!/usr/bin/env bash
# Builds the C and Fortran examples against a moved installation: bindings.sh TOOLCHAIN CC FC
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=/dev/null
source "$1"
export CC=$2 FC=$3 CXX=no-compiler-is-needed

"${cmake:?}" --install "${build:?}" --prefix "$scratch/first" >/dev/null
mv first moved
cp -R "$root/examples/c" "$root/examples/fortran" .

# agrees PROGRAM FOLDER: it prints the words of the folder's pytorch.txt, and its numbers within 2e-6.
agrees() {
  expect_status 0 "$1" fortran/closure.onnx
  awk 'NR == 1 { count = split($0, wanted); next }
       NF == count { for (i = 1; i < NF; i += 2) right += $i == wanted[i] && ($(i + 1) - wanted[i + 1])^2 < 4e-12 }
       END { exit 2 * right != count }' "$2/pytorch.txt" out ||
    fail "$1 printed '$(<out)'; PyTorch has '$(<"$2/pytorch.txt")'"
}

for folder in c fortran; do
  "$cmake" -S $folder -B $folder/build -DCMAKE_PREFIX_PATH="$scratch/moved"
  "$cmake" --build $folder/build
done
agrees c/build/shortest c
agrees fortran/build/burgers fortran

PKG_CONFIG_PATH=$(dirname "$(find "$scratch/moved" -name voxfuse.pc)")
export PKG_CONFIG_PATH
# shellcheck disable=SC2046
"$CC" -std=c99 -pedantic -Wall -Wextra -Werror c/shortest.c $(pkg-config --cflags --libs voxfuse) -o shortest
# shellcheck disable=SC2046
"$FC" -O2 fortran/burgers.f90 $(pkg-config --cflags --libs voxfuse-fortran) -o burgers
agrees ./shortest c
agrees ./burgers fortran

expect_status 1 ./shortest absent.onnx
expect_text err absent.onnx
