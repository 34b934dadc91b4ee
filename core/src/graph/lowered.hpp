// The passes that no plan runs, as the nodes that need them describe them.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>
#include <voxfuse/convolution.hpp>
#include <voxfuse/node_options.hpp>

#include "graph/reduction.hpp"
#include "tensor/number.hpp"

namespace voxfuse::detail {

struct ResampleTap {
  static constexpr int fills = -1;

  int first;      ///< or `fills`
  int second;     ///< the same if nothing is blended, as along n and c
  Number weight;  ///< of the second
};

/// Keys' kernel, up to a distance of 2.
template <class T>
VOXFUSE_FORCE_INLINE T cubic_weight(T distance, T a) {
  return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                       : a * (distance - 1) * (distance - 2) * (distance - 2);
}

/// A resize, a pad or a gather, as the taps of all five axes, one after another.
struct Resampling {
  std::vector<ResampleTap> taps;
  double fill = 0;
  std::string label{};
};

/// A copy, or the position of the largest value along one axis.
struct Pick {
  struct Search {
    std::size_t axis;  ///< which stays, with an extent of 1
    bool last;
  };

  std::optional<Search> search{};
};

/// Joins summaries that are stacked along their first axis. Its value is (n, c, 1) for the outcome
/// `value`, and else an `Affine` for each, as (n, c, 4).
struct Merge {
  Statistic statistic{};
  bool over_samples = false;   ///< n is then 1
  bool over_channels = false;  ///< and c
  int group_size = 1;          ///< channels that share a result, of which each gets a copy
};

// The rest read several sources.

inline std::string_view name_of(Function function) {
  constexpr std::array names{"sin",     "cos",           "tan",   "atan",      "floor",
                             "ceil",    "trunc",         "round", "sign",      "is_nan",
                             "greater", "greater_equal", "equal", "not_equal", "maximum",
                             "minimum", "pow",           "fmod",  "remainder", "where"};
  return names.at(static_cast<std::size_t>(function));
}

struct Take {
  std::size_t axis;
};

struct Scattering {
  std::size_t axis;
  Scatter how;
};

/// Of queries, keys, values and biases. Without values, it is the product of the first two.
struct Attention {
  bool has_values;
  AttentionOptions options;
  /// If there is one, this bias lists its matrices, and a last source says which each score takes.
  std::optional<int> listed_bias{};
};

/// Of values at the outputs and at the inputs of such a convolution: for each weight, the sum of
/// the products of those that it joins.
struct Correlation {
  Triple kernel;
  Triple stride;
  Triple padding;
  Triple dilation;
  std::int64_t groups;
  PaddingMode padding_mode = PaddingMode::zeros;
  bool as_partials = false;  ///< each sum is then a `Partial`
};

inline constexpr std::size_t most_biases = 2;  ///< of attention
inline constexpr std::size_t most_sources = 4 + most_biases;

template <class... Other>
using LoweredOr = std::variant<Other..., Resampling, Pick, Merge, Function, Take, Scattering,
                               GridSample, Attention, Correlation>;
using Lowered = LoweredOr<>;

}  // namespace voxfuse::detail
