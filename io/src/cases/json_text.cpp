#include "cases/json_text.hpp"

#include <array>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>
#include <voxfuse/error.hpp>

#include "text.hpp"

namespace voxfuse::io::detail {
namespace {

constexpr std::size_t most_bytes = 4'000'000;
constexpr int deepest = 16;

void check_encoding(const std::string& text, const std::string& what) {
  if (text.starts_with("\x89HDF")) throw Error(what, "is an HDF5 file; it must be JSON text");
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw Error(what, "is UTF-16 text; save it as UTF-8");
  }
  // The parser would take a zero byte for the end of the text.
  if (text.find('\0') != std::string::npos) {
    throw Error(what, "has zero bytes in it; it must be JSON text in UTF-8");
  }
}

}  // namespace

Json parse_json(const std::string& text, const std::string& what) {
  check_encoding(text, what);
  if (text.size() > most_bytes) {
    throw Error(what, "is longer than the limit of " + format_bytes(most_bytes) + " of JSON");
  }
  std::vector<std::set<std::string>> open_objects;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > deepest) {
      throw Error(what, "is nested deeper than the limit of " + std::to_string(deepest));
    }
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key &&
        !open_objects.back().insert(parsed.get<std::string>()).second) {
      throw Error(what, "has the key " + show(parsed) + " twice in one object");
    }
    return true;
  };
  try {
    return Json::parse(text, check, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string message = error.what();  // "[json.exception.NAME] cause"
    throw Error(what, "is not valid JSON: " + message.substr(message.find(' ') + 1, 300));
  }
}

Json read_json(const Path& file) {
  check_readable(file);
  std::ifstream stream(file, std::ios::binary);
  std::string text;
  std::array<char, 4096> piece{};
  while (stream && text.size() <= most_bytes) {
    stream.read(piece.data(), piece.size());
    text.append(piece.data(), static_cast<std::size_t>(stream.gcount()));
  }
  if (stream.bad()) throw Error(file.string(), "cannot be read");
  return parse_json(text, file.string());
}

// NOLINTNEXTLINE(misc-no-recursion): parse_json limits the depth
std::string show(const Json& value) {
  constexpr std::size_t longest = 80;
  std::string text;
  if (value.is_array()) {
    for (const Json& item : value) {
      if (text.size() <= longest) text += (text.empty() ? "" : ", ") + show(item);
    }
    text = '[' + text + ']';
  } else {
    text = value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  }
  return text.size() > longest ? text.substr(0, longest) + "..." : text;
}

}  // namespace voxfuse::io::detail
