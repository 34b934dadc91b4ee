#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace voxfuse {

/// A wrong value. `what()` reads "argument: what it is and what it should be".
class Error : public std::runtime_error {
 public:
  Error(std::string argument, const std::string& problem)
      : std::runtime_error(argument + ": " + problem), argument_(std::move(argument)) {}

  /// The argument at fault, such as "stride", "weight" or "tail".
  [[nodiscard]] const std::string& argument() const noexcept { return argument_; }

 private:
  std::string argument_;
};

}  // namespace voxfuse
