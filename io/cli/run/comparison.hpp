#pragma once

#include "compare.hpp"
#include "run/task.hpp"

namespace voxfuse::cli {

/// The error of a task's result against what it expects, box by box and on the host.
class Comparison {
 public:
  explicit Comparison(const Task& task) : task_(task) {}

  /// Each element once, on one of the ranks. Does nothing if the task expects nothing.
  void add(const Box& box, const void* values);
  /// Of all ranks, which call it together.
  [[nodiscard]] Difference total() const;

 private:
  const Task& task_;
  Norms size_;
  Norms error_;
};

}  // namespace voxfuse::cli
