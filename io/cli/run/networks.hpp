// The ways to run a task. All ranks call each of them together.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <voxfuse/detail/sliding_base.hpp>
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
  std::int64_t windows = 0;

  void take(const StreamTimes& times, double flushing_seconds, double all_seconds) {
    reading = 1e3 * times.reading;
    computing = 1e3 * times.computing;
    writing = 1e3 * (times.writing + flushing_seconds);
    total = 1e3 * all_seconds;
  }
};

[[nodiscard]] Figures run_streamed(const Task& task, const RunArguments& arguments,
                                   const Console& console, Comparison& comparison);

// These three are in mpi/networks.cpp, or else in mpi/without_mpi.cpp.

[[nodiscard]] std::shared_ptr<const detail::StreamedBase> make_streamed_network(
    const Graph& graph, const StreamOptions& options);

[[nodiscard]] std::shared_ptr<const detail::SlidingBase> make_windows(
    const std::vector<Graph>& models, const WindowOptions& options);

/// Each of several ranks holds its block in memory. Does nothing if one has no room, or is alone.
[[nodiscard]] std::optional<Figures> run_spread(const Task& task, const RunArguments& arguments,
                                                const Console& console, Comparison& comparison);

}  // namespace voxfuse::cli
