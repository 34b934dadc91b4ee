// Pieces of messages.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace voxfuse::io::detail {

using Names = std::vector<std::string>;

[[nodiscard]] bool contains(const Names& names, std::string_view name);

/// As "a, b, c". A long list is cut short, and says so.
[[nodiscard]] std::string join(const Names& names);

/// Both cut a text short if it is too long for a message.
[[nodiscard]] std::string shortened(std::string_view text);
[[nodiscard]] std::string in_quotes(std::string_view text);

/// With spaces for line ends and other control characters, which a file may hold in any name.
[[nodiscard]] std::string one_line(std::string text);

/// As "1.25 GB", in powers of 1000.
[[nodiscard]] std::string format_bytes(double bytes);

}  // namespace voxfuse::io::detail
