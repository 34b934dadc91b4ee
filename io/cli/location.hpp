// A dataset as the command line names it.
#pragma once

#include <string>

namespace voxfuse::cli {

struct Location {
  std::string file;
  std::string dataset;  ///< empty if none was named
};

/// Splits "FILE:/path". A file whose own name has a colon in it is kept whole.
[[nodiscard]] Location parse_location(const std::string& text);

}  // namespace voxfuse::cli
