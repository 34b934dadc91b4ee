// A model in sliding windows.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <voxfuse/detail/sliding_base.hpp>

#include "run/job.hpp"
#include "run/networks.hpp"

namespace voxfuse::cli {

/// Keeps its networks from scan to scan. All ranks call it together, within one `Runtime`.
class WindowRunner {
 public:
  /// Completes the task, whose inputs it reads, and writes its outputs.
  [[nodiscard]] Figures run(const Job& job, Task& task, const RunArguments& arguments,
                            const Console& console);

 private:
  void prepare(const Job& job, const Task& task, const RunArguments& arguments);

  std::string key_;
  std::shared_ptr<const detail::SlidingBase> windows_;
  std::function<void(double)> progress_;
};

}  // namespace voxfuse::cli
