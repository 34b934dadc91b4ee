// How sliding windows are placed and blended.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>
#include <voxfuse/math.hpp>

namespace voxfuse {

/// Whose places and weights the windows take.
enum class WindowRule {
  nnunet,  ///< spread evenly
  monai,   ///< at a fixed step, with the last moved back
};

enum class Blending { gaussian, constant };

struct WindowOptions {
  double overlap = 0.5;  ///< of neighbours, as a share of a window: at least 0, and under 1
  WindowRule rule = WindowRule::nnunet;
  Blending blending = Blending::gaussian;
  /// Some of the letters "dhw". Each window also runs flipped along every set of these axes.
  std::string mirror{};
  /// Each output is the position of its largest channel, and so has one channel.
  bool labels = false;
  Math math = Math::fp32;
  std::vector<std::string> without_engines{};
  /// In bytes, as for a `StreamedNetwork`. It never changes a result.
  std::optional<std::size_t> memory{};
  /// Is called after each window, on the thread of `execute`, with the share of the work done.
  std::function<void(double)> progress{};
};

}  // namespace voxfuse
