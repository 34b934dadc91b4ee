#include "location.hpp"

#include <filesystem>

namespace voxfuse::cli {

Location parse_location(const std::string& text) {
  const auto is_file = [](const std::string& name) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(name, ignored);
  };
  const auto split_at = [&](std::size_t colon) {
    return Location{text.substr(0, colon), text.substr(colon + 1)};
  };
  if (is_file(text)) return {text, ""};
  for (std::size_t colon = text.size(); colon-- > 0;) {
    if (text[colon] == ':' && is_file(text.substr(0, colon))) return split_at(colon);
  }
  const std::size_t colon = text.rfind(":/");
  return colon == std::string::npos ? Location{text, ""} : split_at(colon);
}

}  // namespace voxfuse::cli
