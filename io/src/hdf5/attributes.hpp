#pragma once

#include <string>
#include <variant>
#include <vector>

#include "common/text.hpp"
#include "hdf5/handle.hpp"

namespace voxfuse::io::detail {

/// The values of an attribute, whatever their stored type and shape.
using AttributeValues = std::variant<std::vector<double>, std::vector<std::string>>;

/// The attributes of a file or dataset, which must outlive this.
class Attributes {
 public:
  /// `owner` names the object in messages.
  Attributes(hid_t object, std::string owner) : object_(object), owner_(std::move(owner)) {}

  [[nodiscard]] Names names() const;
  [[nodiscard]] bool has(const std::string& name) const;
  [[nodiscard]] AttributeValues read(const std::string& name) const;
  /// As stored.
  [[nodiscard]] Handle type(const std::string& name) const;
  /// Empty if there is no such attribute. Throws if it holds text.
  [[nodiscard]] std::vector<double> numbers(const std::string& name) const;
  /// Empty unless there is such an attribute and it holds one string.
  [[nodiscard]] std::string text(const std::string& name) const;
  /// The attribute as a message names it.
  [[nodiscard]] std::string describe(const std::string& name) const {
    return owner_ + ", attribute " + name;
  }

 private:
  hid_t object_;
  std::string owner_;
};

}  // namespace voxfuse::io::detail
