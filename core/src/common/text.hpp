#pragma once

#include <sstream>
#include <string>

namespace voxfuse::detail {

/// Joins the printed forms of its arguments.
template <class... Part>
std::string text(const Part&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

/// The printed forms of a range's elements, with a separator between them.
template <class Range>
std::string joined(const Range& parts, const char* separator = ", ") {
  std::ostringstream stream;
  const char* before = "";
  for (const auto& part : parts) {
    stream << before << part;
    before = separator;
  }
  return stream.str();
}

}  // namespace voxfuse::detail
