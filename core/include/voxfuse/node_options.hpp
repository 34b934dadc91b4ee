// The settings of a graph's nodes that read several values.
#pragma once

#include <cstdint>
#include <optional>

namespace voxfuse {

/// Of one operand up to `is_nan`, of two from there on, and of three from `where`. Tests give 0 or
/// 1, and a comparison with NaN gives 0.
enum class Function {
  sin,
  cos,
  tan,
  atan,
  floor,
  ceil,
  trunc,
  round,  ///< ties to even
  sign,   ///< 0 for NaN
  is_nan,
  greater,
  greater_equal,
  equal,
  not_equal,
  maximum,  ///< NaN wins
  minimum,
  pow,
  fmod,       ///< with the sign of the dividend
  remainder,  ///< with that of the divisor
  where,      ///< the second where the first is not 0, and else the third
};

/// The names, formulas and defaults are those of PyTorch's `grid_sample`.
struct GridSample {
  enum class Mode { linear, nearest, cubic };
  enum class Padding { zeros, border, reflection };

  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;
  bool align_corners = false;
};

struct AttentionOptions {
  std::optional<double> scale{};  ///< by default, 1 / √features
  /// Query i then sees the keys up to i + this.
  std::optional<std::int64_t> causal_offset{};
  /// What a query gets that sees no key. A softmax gives NaN.
  bool zero_if_masked = true;
};

/// How an update joins the element that it lands on.
enum class Scatter { replace, add, multiply, max, min };

}  // namespace voxfuse
