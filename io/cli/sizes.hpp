// Sizes as `--memory` takes them.
#pragma once

#include <cstddef>
#include <string>
#include <voxfuse/shape.hpp>

namespace voxfuse::cli {

/// "512M" and "1.5GiB" are in powers of 1024, "2GB" in powers of 1000, and "4096" is bytes.
/// Throws an Error of `option` for anything else.
[[nodiscard]] std::size_t parse_size(const std::string& option, const std::string& text);

/// As "1536K" or "12M", rounded up by at most a tenth. `parse_size` reads it.
[[nodiscard]] std::string format_size(std::size_t bytes);

/// At most so many, as "1,1,64" or "64x64". The refusal says what is `wanted`.
[[nodiscard]] Shape parse_extents(const std::string& option, const std::string& text,
                                  const std::string& wanted, std::size_t most = Shape::max_rank);

}  // namespace voxfuse::cli
