// A picture of three middle slices, with the labels over the input.
#pragma once

#include <cstdint>
#include <vector>

#include "boxes/box_input.hpp"
#include "scans/frame.hpp"

namespace voxfuse::cli {

struct Picture {
  std::int64_t width = 0;
  std::int64_t height = 0;
  std::vector<std::uint8_t> rgb{};
};

/// Both have the axes (n, c, d, h, w). Of a result with several channels, the largest is the label.
[[nodiscard]] Picture draw_preview(const BoxInput& input, const BoxInput& result,
                                   const Frame& frame);

/// Throws, unless this build has libpng.
void check_has_png(const Path& file);
/// The file appears whole or not at all.
void write_png(const Path& file, const Picture& picture);

}  // namespace voxfuse::cli
