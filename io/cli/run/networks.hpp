// The ways to run a task. All ranks call each of them together.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <voxfuse/detail/streamed_base.hpp>

#include "commands.hpp"
#include "run/comparison.hpp"
#include "run/task.hpp"

namespace voxfuse::cli {

/// Of this rank. Times are in milliseconds, and sizes in bytes.
struct Figures {
  double reading = 0;
  double computing = 0;
  double writing = 0;
  double total = 0;
  double memory = 0;
  double scratch = 0;
  std::int64_t blocks = 0;  ///< 0 unless it was streamed
};

[[nodiscard]] Figures run_streamed(const Task& task, const RunArguments& arguments,
                                   const Console& console, Comparison& comparison);

// These two are in mpi/networks.cpp, or else in mpi/without_mpi.cpp.

[[nodiscard]] std::shared_ptr<const detail::StreamedBase> make_streamed_network(
    const Graph& graph, const StreamOptions& options);

/// Each of several ranks holds its block in memory. Does nothing if one has no room, or is alone.
[[nodiscard]] std::optional<Figures> run_spread(const Task& task, const RunArguments& arguments,
                                                const Console& console, Comparison& comparison);

}  // namespace voxfuse::cli
