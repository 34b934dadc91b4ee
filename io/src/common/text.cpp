#include "common/text.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <iomanip>
#include <sstream>

namespace voxfuse::io::detail {

bool contains(const Names& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

std::string join(const Names& names) {
  constexpr std::size_t most_shown = 40;
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), most_shown); ++i) {
    text += (i == 0 ? "" : ", ") + shortened(names[i]);
  }
  if (names.size() > most_shown) {
    text += " and " + std::to_string(names.size() - most_shown) + " more";
  }
  return text;
}

std::string shortened(std::string_view text) {
  constexpr std::size_t longest = 200;
  return text.size() > longest ? std::string(text.substr(0, longest)) + "..." : std::string(text);
}

std::string in_quotes(std::string_view text) { return '"' + shortened(text) + '"'; }

std::string one_line(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](unsigned char letter) { return std::iscntrl(letter) != 0; },
      ' ');
  return text;
}

std::string format_bytes(double bytes) {
  constexpr std::array units{"B", "kB", "MB", "GB", "TB", "PB", "EB"};
  std::size_t unit = 0;
  for (; bytes >= 999.5 && unit + 1 < units.size(); ++unit) bytes /= 1000;
  std::ostringstream stream;
  stream << std::setprecision(3) << bytes << ' ' << units[unit];
  return stream.str();
}

}  // namespace voxfuse::io::detail
