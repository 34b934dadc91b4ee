#pragma once

#include <cstdint>

#include "core/reference/problem.hpp"

namespace voxfuse::test {

/// A small valid problem with up to `most_steps` steps in its tail; the same on every platform.
/// Half of them have stride 1 and one group, so that engines that need those get their share.
[[nodiscard]] Problem random_problem(std::uint64_t seed, std::int64_t most_steps);

/// Likewise, with a tail that is mostly made of what the planner fuses or folds.
[[nodiscard]] Problem random_fusable_problem(std::uint64_t seed);

}  // namespace voxfuse::test
