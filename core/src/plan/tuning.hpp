// Times schedules on scratch tensors, for `Tuning::measure`.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "plan/arguments.hpp"
#include "plan/planner.hpp"

namespace voxfuse::detail {

/// Times a schedule at a time. All must be for the same input, output and operands.
class Trials {
 public:
  /// Allocates the tensors that `like` is executed on.
  Trials(std::shared_ptr<const Device> device, const Recipe& recipe, const Schedule& like);

  [[nodiscard]] double seconds(const Schedule& schedule) const;

 private:
  Borrowed scratch(const TensorSpec& spec);
  Borrowed filled_scratch(const TensorSpec& spec);

  std::shared_ptr<const Device> device_;
  const Recipe& recipe_;
  std::vector<std::shared_ptr<std::byte>> memory_;
  Borrowed input_;
  Borrowed output_;
  std::map<std::string, Borrowed> operands_;
  LinkedTables tables_;
};

}  // namespace voxfuse::detail
