// Inputs as scans and simulations have them, and weights as pruning and filter design leave them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/reference/problem.hpp"

namespace voxfuse::test {

/// Those of `voxfuse bench --data`.
inline constexpr std::array<std::string_view, 8> field_names{
    "noise", "masked", "ct", "pulse", "front", "sparse", "lognormal", "land"};
inline constexpr std::array<std::string_view, 5> weight_names{"dense", "pruned", "positive",
                                                              "stencil", "stray"};

/// The values of `draw_tensors`, with this field as the input, and weights of this kind.
[[nodiscard]] Tensors draw_field(const Problem& problem, std::string_view field,
                                 std::string_view weights = "dense", std::uint64_t seed = 0);

}  // namespace voxfuse::test
