// One schedule for one engine, and its estimated time.
#pragma once

#include <string>

#include "plan/planner.hpp"

namespace voxfuse::detail {

/// What is to be planned. It borrows all of it.
struct Request {
  const Device& device;
  const Recipe& recipe;
  const TensorSpec& input;
  const PlanOptions& options;
};

/// What a draft may spend workspace on.
struct Approach {
  Intermediate intermediate = Intermediate::cheapest;
  bool may_split_k = true;
  bool may_transpose_input = true;
  bool may_transpose_output = true;
};

struct Draft {
  Schedule schedule;
  std::string refusal{};  ///< the engine's, if it declines
};

inline std::size_t workspace_limit_of(const PlanOptions& options) {
  return std::min(options.workspace_limit,
                  options.workspace ? options.workspace->bytes() : SIZE_MAX);
}

Draft make_draft(const Request& request, const EngineEntry& entry, const Demands& demands,
                 const Approach& approach);

double estimate_seconds(const Schedule& schedule, const Device& device);

}  // namespace voxfuse::detail
