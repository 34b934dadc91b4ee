// Keeps a value in the output that is made of it, as a norm's source, where one sweep can write the
// one over the other.
#pragma once

#include <cstddef>
#include <vector>

#include "distributed/rank_plan.hpp"
#include "network/scheduling.hpp"

namespace voxfuse::detail {

/// The only piece of a sweep writes an output, and is the last to read a value of the same box.
struct Succession {
  std::size_t sweep;
  std::size_t read;  ///< among the piece's slots
  std::size_t write;
};

/// Gives each such value the layout of its output. No buffer is in two of them.
std::vector<Succession> prepare_successions(RankPlan& plan, const Nodes& nodes);

/// Moves the value into the output, if the piece's schedule allows it.
void overwrite_if_safe(RankPlan& plan, const Succession& succession, const NetworkSchedule& piece);

}  // namespace voxfuse::detail
