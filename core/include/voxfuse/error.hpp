#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace voxfuse {

/// A wrong value. `what()` reads "argument: what it is and what it should be".
class Error : public std::runtime_error {
 public:
  Error(std::string argument, std::string problem)
      : std::runtime_error(argument + ": " + problem),
        argument_(std::move(argument)),
        problem_(std::move(problem)) {}

  /// The argument at fault, such as "stride", "weight" or "tail".
  [[nodiscard]] const std::string& argument() const noexcept { return argument_; }
  /// What is wrong with it.
  [[nodiscard]] const std::string& problem() const noexcept { return problem_; }

 private:
  std::string argument_;
  std::string problem_;
};

/// Something does not fit in memory, or in the limit that it was given. Blocks may do.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// A step of a head or a tail is wrong. `place` reads "step 3 (relu)".
class StepError : public Error {
 public:
  StepError(std::string list, const std::string& place, std::string reason)
      : Error(std::move(list), place + ' ' + reason), reason_(std::move(reason)) {}

  /// The problem without the place.
  [[nodiscard]] const std::string& reason() const noexcept { return reason_; }

 private:
  std::string reason_;
};

}  // namespace voxfuse
