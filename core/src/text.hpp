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

}  // namespace voxfuse::detail
