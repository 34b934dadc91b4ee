# shellcheck shell=bash
# Runs the chroot's clang-tidy. Sourced by .ci/run.

tidy_by_file=${work:?}/tidy-files
tidy_by_unit=$work/tidy-units

# configure_for_tidy FOLDER [cmake arguments]
configure_for_tidy() {
  configure_in_unstable "$@" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DVOXFUSE_ENABLE_MPI=ON \
    -DVOXFUSE_ENABLE_C=ON -DVOXFUSE_ENABLE_PYTHON=ON
}

# Checks the files on standard input, with these arguments.
tidy() {
  in_unstable xargs -r -d '\n' -P "${jobs:?}" -I{} \
    clang-tidy-22 --quiet --config-file=.clang-tidy {} "$@"
}

# As `tidy`, each file with the flags of its back end.
tidy_each() {
  local list status=0
  list=$(cat)
  sed -E '\#^backends/(cuda|hip|sycl)/#d' <<<"$list" | tidy "$@" -p "$tidy_by_file" || status=1
  sed -n '\#^backends/cuda/#p' <<<"$list" | tidy "$@" -- "${clang_cuda_flags[@]:?}" || status=1
  sed -n '\#^backends/hip/#p' <<<"$list" | tidy "$@" -- "${clang_hip_flags[@]:?}" || status=1
  return $status
}

# The project's files that the units on standard input include.
members_of_units() {
  xargs -r -d '\n' sed -n "s|^#include \"${root:?}/\(.*\)\"$|\1|p" | sort -u
}

# Parsing takes most of the time, so files are read in the build's own units where there are any.
tidy_all() {
  local units cuda_unit members status=0 in_units=--checks=-bugprone-suspicious-include
  configure_for_tidy "$tidy_by_unit"
  units=$(sed -n 's|^ *"file": "\(.*/Unity/[^"]*\)".*|\1|p' "$tidy_by_unit/compile_commands.json")
  tidy "$in_units" -p "$tidy_by_unit" <<<"$units" || status=1
  cuda_unit=$(join_cuda_planning)
  tidy "$in_units" -- "${clang_cuda_flags[@]:?}" <<<"$cuda_unit" || status=1

  members=$(printf '%s\n' "$units" "$cuda_unit" | members_of_units)
  files '*.cpp' | grep -vxF "$members" | tidy_each || status=1
  # These two checks see only the file that they are given, not what it includes.
  xargs -d '\n' grep -lE '^ *(using [[:alnum:]_:]+::|namespace \w+ =)' <<<"$members" |
    tidy_each '--checks=-*,misc-unused-using-decls,misc-unused-alias-decls' || status=1
  return $status
}
