// Whether `run` holds its tensors whole, and what it does if not.
#pragma once

#include <functional>
#include <iosfwd>
#include <optional>

#include "commands.hpp"
#include "compare.hpp"
#include "run/task.hpp"

namespace voxfuse::cli {

/// Refuses a bad scratch folder, and options that a run in blocks could not honour.
void check_block_options(const RunArguments& arguments);

/// Calls `run_whole`, unless there is a budget or another rank. False if it was not called, or if
/// it ran short of memory and blocks may do.
[[nodiscard]] bool runs_whole(const RunArguments& arguments,
                              const std::function<void()>& run_whole);

/// Writes the output file, and the lines on the back end, the memory and the time to `summary`.
/// Returns the error, if the task expects a result.
std::optional<Difference> run_task(const Task& task, const RunArguments& arguments,
                                   const Console& console, std::ostream& summary,
                                   std::ostream& warnings);

}  // namespace voxfuse::cli
