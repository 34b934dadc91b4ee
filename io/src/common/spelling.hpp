// What a name that is not known may have meant.
#pragma once

#include <string>
#include <string_view>

#include "common/text.hpp"

namespace voxfuse::io::detail {

/// The name that `word` is a slip or two away from, or is another library's word for; else empty.
[[nodiscard]] std::string misspelt_name(std::string_view word, const Names& names);

/// As `misspelt_name`, but `word` may also be a name cut short or drawn out, such as "mul".
[[nodiscard]] std::string likely_name(std::string_view word, const Names& names);

[[nodiscard]] std::string did_you_mean(std::string_view name);

/// `did you mean "x"?`, or else the list of choices.
[[nodiscard]] std::string suggest(std::string_view word, const Names& names);

}  // namespace voxfuse::io::detail
