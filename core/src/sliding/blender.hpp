// Sums one output's weighted scores over the windows, which come row by row.
//
// A voxel's sum is kept only while a later window will reach it, in one of three *carries*:
//
//   along w   for the next window of the row   a window's d x a window's h x the overlap
//   along h   for the next row                 a window's d x the overlap x the region's w
//   along d   for the next layer of rows       the overlap x the region's h x the region's w
//
// The last window that reaches it along an axis hands it on to the next carry, or to the output.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "engines/device.hpp"
#include "kernel/blend_kernel.hpp"
#include "sliding/part.hpp"
#include "sliding/placement.hpp"

namespace voxfuse::detail {

/// A window's number along each axis.
using WindowIndex = std::array<int, 3>;

class Blender {
 public:
  /// For the scores of one window. It keeps references to the device and the places.
  Blender(const Device& device, const WindowPlaces& places, const WindowOptions& options,
          const TensorSpec& scores, int runs, const RegionSize& size);

  [[nodiscard]] static std::size_t bytes_for(const WindowPlaces& places, const TensorSpec& scores,
                                             int runs, const RegionSize& size);

  /// Enqueues one run of a window. The target gets the voxels that its last run finishes.
  void add(const WindowRegion& region, const WindowIndex& window, int run, const VolumePart& scores,
           const VolumePart& target) const;

 private:
  struct Pass;

  /// Axes come from w to d. `addends` has a bit for each buffer.
  void hand_on(const Pass& pass, int axis, Ranges box, unsigned addends) const;
  [[nodiscard]] Ring buffer_at(const Pass& pass, int number, const Ranges& box) const;
  /// Into that buffer, or else the output.
  void launch(const Pass& pass, const Ranges& box, unsigned addends,
              std::optional<int> target) const;

  const Device& device_;
  const WindowPlaces& places_;
  bool takes_labels_;
  double least_weight_;
  int runs_;
  ElementType arithmetic_;
  std::array<TensorSpec, 4> specs_;  ///< of the carries, and of the sum over a window's runs
  std::array<std::shared_ptr<std::byte>, 4> buffers_;
  std::array<std::shared_ptr<std::byte>, 3> weights_;  ///< by position, and then the profile
  std::array<std::size_t, 3> profile_offsets_{};
  std::array<int, 3> covers_{};
};

}  // namespace voxfuse::detail
