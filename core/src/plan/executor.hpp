// A schedule with its memory: what a Plan holds.
#pragma once

#include <memory>
#include <optional>

#include "plan/arguments.hpp"
#include "plan/constants.hpp"
#include "plan/planner.hpp"

namespace voxfuse::detail {

class Executor {
 public:
  Executor(std::shared_ptr<const Device> device, const Recipe& recipe, const TensorSpec& input,
           const PlanOptions& options);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  /// Waits, since passes may still use the memory.
  ~Executor();

  [[nodiscard]] const Device& device() const { return *device_; }
  [[nodiscard]] const Schedule& schedule() const { return schedule_; }
  [[nodiscard]] Constants& constants() { return constants_; }

  void enqueue(const Arguments& arguments) const;

 private:
  void take_workspace(const Workspace& workspace);
  [[nodiscard]] TensorRef resolve(const Use& use, const Arguments& arguments) const;
  [[nodiscard]] Program program_of(const Pass& pass, const Arguments& arguments) const;
  void launch(const Pass& pass, const Arguments& arguments) const;

  std::shared_ptr<const Device> device_;
  Schedule schedule_;
  std::optional<TensorSpec> planned_output_;
  Constants constants_;
  std::shared_ptr<std::byte> workspace_;
  Borrowed lent_workspace_;
};

}  // namespace voxfuse::detail
