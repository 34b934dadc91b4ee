// A schedule with its memory: what a Plan holds.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "plan/arguments.hpp"
#include "plan/constants.hpp"
#include "plan/planner.hpp"

namespace voxfuse::detail {

/// Is called with the number of a launch, from 0.
using Launched = std::function<void(std::size_t)>;

class Executor {
 public:
  Executor(std::shared_ptr<const Device> device, Schedule schedule, const Recipe& recipe,
           const PlanOptions& options);
  /// Within a network, which has one workspace for all.
  Executor(std::shared_ptr<const Device> device, Schedule schedule, const Recipe& recipe,
           WeightPool& pool);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  /// Waits, since passes may still use the memory.
  ~Executor();

  [[nodiscard]] const Schedule& schedule() const { return schedule_; }
  [[nodiscard]] Constants& constants() { return constants_; }
  [[nodiscard]] const Constants& constants() const { return constants_; }

  [[nodiscard]] std::string describe() const;

  void end_with(FunctorPass pass) { functor_pass_ = std::move(pass); }
  void set_workspace(const Workspace& workspace) { workspace_.lend(workspace); }
  /// In its own workspace.
  void enqueue(Arguments arguments) const;
  /// Without checking the arguments. Reports each launch to `launched`, unless that is empty.
  void run(const Arguments& arguments, const Launched& launched) const;

 private:
  [[nodiscard]] TensorRef resolve(const Use& use, const Arguments& arguments) const;
  [[nodiscard]] Program program_of(std::size_t index, const Arguments& arguments) const;
  void transpose(const Borrowed& source, const Borrowed& target) const;
  void launch(std::size_t index, const Arguments& arguments) const;

  std::shared_ptr<const Device> device_;
  Schedule schedule_;
  std::optional<TensorSpec> planned_output_;
  /// Before the constants, so that a plan that cannot fit is refused before they are copied.
  WorkspaceSlot workspace_;
  Constants constants_;
  FunctorPass functor_pass_;
};

}  // namespace voxfuse::detail
