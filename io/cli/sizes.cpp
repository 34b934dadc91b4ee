#include "sizes.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <string_view>
#include <voxfuse/error.hpp>

#include "common/text.hpp"

namespace voxfuse::cli {
namespace {

constexpr std::string_view prefixes = "KMGTP";

/// 0 if it is no unit.
double bytes_in(std::string unit) {
  std::ranges::transform(unit, unit.begin(), [](unsigned char letter) {
    return static_cast<char>(std::toupper(letter));
  });
  if (unit.starts_with(' ')) unit.erase(0, 1);
  if (unit.empty() || unit == "B") return 1;
  const std::size_t prefix = prefixes.find(unit.front());
  const std::string rest = unit.substr(1);
  if (prefix == std::string_view::npos || !io::detail::contains({"", "I", "IB", "B"}, rest))
    return 0;
  return std::pow(rest == "B" ? 1000 : 1024, prefix + 1);
}

}  // namespace

std::size_t parse_size(const std::string& option, const std::string& text) {
  const std::string is = "is " + io::detail::in_quotes(text) + "; it must be ";
  double number = 0;
  const char* const end = text.data() + text.size();
  const auto [after, error] = std::from_chars(text.data(), end, number);
  const double unit = error == std::errc() ? bytes_in({after, end}) : 0;
  if (unit == 0 || std::isnan(number)) {
    throw Error(option, is + "a size such as 512M, 1.5GiB, 2GB or a number of bytes");
  }
  const double bytes = number * unit;
  if (bytes < 1) throw Error(option, is + "at least one byte");
  if (bytes > 0x1p60) throw Error(option, is + "at most 1024P");
  return static_cast<std::size_t>(bytes);
}

std::string format_size(std::size_t bytes) {
  constexpr std::size_t step = 1024;
  std::string unit;
  for (const char prefix : prefixes) {
    if (bytes < step || (bytes < 10 * step && bytes % step != 0)) break;
    bytes = (bytes - 1) / step + 1;
    unit = prefix;
  }
  return std::to_string(bytes) + unit;
}

Shape parse_extents(const std::string& option, const std::string& text, const std::string& wanted,
                    std::size_t most) {
  Shape shape;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); shape.size() < most;) {
    std::int64_t extent = 0;
    const auto [after, error] = std::from_chars(at, end, extent);
    if (error != std::errc() || extent < 1) break;
    shape.push_back(extent);
    if (after == end) return shape;
    if (*after != ',' && *after != 'x') break;
    at = after + 1;
  }
  throw Error(option, "is " + io::detail::in_quotes(text) + "; it must be " + wanted);
}

}  // namespace voxfuse::cli
