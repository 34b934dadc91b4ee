// Sizes as `--memory` takes them.
#pragma once

#include <cstddef>
#include <string>

namespace voxfuse::cli {

/// "512M" and "1.5GiB" are in powers of 1024, "2GB" in powers of 1000, and "4096" is bytes.
/// Throws an Error of `option` for anything else.
[[nodiscard]] std::size_t parse_size(const std::string& option, const std::string& text);

/// As "1536K" or "12M", rounded up by at most a tenth. `parse_size` reads it.
[[nodiscard]] std::string format_size(std::size_t bytes);

}  // namespace voxfuse::cli
