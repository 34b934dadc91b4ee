# shellcheck shell=bash
# What the package tests share: the checkout, a scratch folder and two assertions.
set -euo pipefail

# shellcheck disable=SC2034
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect_status STATUS COMMAND...: leaves the command's output in the files `out` and `err`.
expect_status() {
  local expected=$1 status=0
  shift
  "$@" >out 2>err || status=$?
  ((status == expected)) || fail "$* ended with $status, not $expected:"$'\n'"$(cat out err)"
}

# expect_text FILE TEXT, wherever CMake has wrapped the lines.
expect_text() {
  [[ $(tr -s ' \n' ' ' <"$1") == *"$2"* ]] || fail "'$2' is not in:"$'\n'"$(<"$1")"
}
