#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>
#include <voxfuse/shape.hpp>

#include "cases/json_text.hpp"
#include "common/text.hpp"

namespace voxfuse::io::detail {

/// A JSON object whose values are read by the type they must have. A missing or wrong value
/// throws an Error with its key and its text. Null counts as missing, and so does [], which is
/// MATLAB's null.
class Fields {
 public:
  /// A case. Errors carry the key as their argument.
  explicit Fields(Json object);
  /// A part of a case. Errors read "`argument`: `place`key is ...".
  Fields(Json object, std::string argument, std::string place);

  [[nodiscard]] Names keys() const;
  [[nodiscard]] bool has(const std::string& key) const;
  [[nodiscard]] bool has_text(const std::string& key) const;
  /// Throws at any other key, and suggests one of these.
  void allow_only(const Names& keys) const;

  [[nodiscard]] std::string text(const std::string& key) const;
  [[nodiscard]] std::string choice(const std::string& key, const Names& choices) const;
  /// A list of the choices, or one alone.
  [[nodiscard]] Names choices(const std::string& key, const Names& choices) const;
  [[nodiscard]] bool flag(const std::string& key) const;
  [[nodiscard]] double number(const std::string& key) const;
  [[nodiscard]] std::int64_t integer(const std::string& key) const;
  /// Three whole numbers, or one for all three.
  [[nodiscard]] Triple triple(const std::string& key) const;
  [[nodiscard]] Shape shape(const std::string& key) const;
  [[nodiscard]] Fields object(const std::string& key) const;
  /// A list of at most `most` steps; none if the key is missing.
  [[nodiscard]] std::vector<Fields> steps(const std::string& key, std::size_t most) const;

  /// The object as JSON text.
  [[nodiscard]] std::string dump() const;

  [[noreturn]] void refuse(const std::string& key, const std::string& problem) const;
  /// "is VALUE; it must be `wanted`"
  [[noreturn]] void refuse_value(const std::string& key, const std::string& wanted) const;

 private:
  /// Null if the key is missing.
  [[nodiscard]] const Json& at(const std::string& key) const;

  std::shared_ptr<const Json> object_;
  std::string argument_;
  std::string place_;
};

}  // namespace voxfuse::io::detail
