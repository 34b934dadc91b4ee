// Pieces of messages.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace voxfuse::io::detail {

using Names = std::vector<std::string>;

[[nodiscard]] bool contains(const Names& names, std::string_view name);

/// As "a, b, c". A long list is cut short, and says so.
[[nodiscard]] std::string join(const Names& names);

/// The name that `word` looks like a misspelling of; empty if there is none.
[[nodiscard]] std::string nearest(std::string_view word, const Names& names);

/// `did you mean "x"?`, or else the list of choices.
[[nodiscard]] std::string suggest(std::string_view word, const Names& names);

[[nodiscard]] std::string in_quotes(std::string_view text);

/// As "1.25 GB", in powers of 1000.
[[nodiscard]] std::string format_bytes(double bytes);

}  // namespace voxfuse::io::detail
