#include "cases/json_text.hpp"

#include <array>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>
#include <voxfuse/error.hpp>

#include "common/text.hpp"

namespace voxfuse::io::detail {
namespace {

constexpr std::size_t most_bytes = 4'000'000;
constexpr std::size_t deepest = 16;

void check_encoding(const std::string& text, const std::string& what) {
  if (text.empty()) throw Error(what, "is empty; it must be JSON text");
  if (text.starts_with("\x89HDF")) throw Error(what, "is an HDF5 file; it must be JSON text");
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw Error(what, "is UTF-16 text; save it as UTF-8");
  }
  // The parser would take a zero byte for the end of the text.
  if (text.find('\0') != std::string::npos) {
    throw Error(what, "has zero bytes in it; it must be JSON text in UTF-8");
  }
}

/// A first pass that builds nothing. The parser's own callback takes quadratic time on long lists.
class FormCheck final : public Json::json_sax_t {
 public:
  explicit FormCheck(std::string what) : what_(std::move(what)) {}

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool start_object(std::size_t) override { return descend(); }
  bool start_array(std::size_t) override { return descend(); }
  bool end_object() override { return ascend(); }
  bool end_array() override { return ascend(); }

  bool key(string_t& name) override {
    if (keys_by_level_.back().insert(name).second) return true;
    throw Error(what_, "has the key " + show(name) + " twice in one object");
  }

  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    constexpr std::size_t longest = 340;  // it quotes a token of any length
    throw Error(what_, "is not valid JSON: " + std::string(error.what()).substr(0, longest));
  }

 private:
  bool descend() {
    if (keys_by_level_.size() == deepest) {
      throw Error(what_, "is nested deeper than the limit of " + std::to_string(deepest));
    }
    keys_by_level_.emplace_back();
    return true;
  }

  bool ascend() {
    keys_by_level_.pop_back();
    return true;
  }

  std::string what_;
  std::vector<std::set<std::string>> keys_by_level_;
};

}  // namespace

Json parse_json(const std::string& text, const std::string& what) {
  check_encoding(text, what);
  if (text.size() > most_bytes) {
    throw Error(what, "is longer than the limit of " + format_bytes(most_bytes) + " of JSON");
  }
  FormCheck check(what);
  Json::sax_parse(text, &check, Json::input_format_t::json, /*strict=*/true,
                  /*ignore_comments=*/true);
  return Json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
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
