// Checks on the names of files, which come before the work.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace voxfuse::io::detail {

using Path = std::filesystem::path;
using Paths = std::vector<Path>;

/// The words for `errno`.
[[nodiscard]] std::string last_system_error();

/// Throws unless the file exists and can be read.
void check_readable(const Path& file);

/// The file that a write to this name makes or replaces: absolute, and behind any symbolic links.
/// Throws if its folder does not exist.
[[nodiscard]] Path write_target(const Path& file);

/// Throws if the file cannot be made or replaced, or is one of `inputs` under any name.
void check_writable(const Path& file, const Paths& inputs = {});

/// With its dot, in lower case.
[[nodiscard]] std::string suffix_of(const Path& file);

}  // namespace voxfuse::io::detail
