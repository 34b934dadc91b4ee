#pragma once

#include <cstdint>

#include "core/reference/problem.hpp"

namespace voxfuse::test {

/// A small valid problem with up to `most_steps` steps in its tail; the same on every platform.
/// Half of them have stride 1 and one group, which the tensor-core engines take.
[[nodiscard]] Problem random_problem(std::uint64_t seed, std::int64_t most_steps);

}  // namespace voxfuse::test
