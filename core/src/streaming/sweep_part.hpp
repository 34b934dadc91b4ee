// One rank's part of a sweep, and the buffers of its blocks.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "network/scheduling.hpp"
#include "sweeps/sweeps.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {

/// Along d, h and w, in the voxels of a sweep's targets.
using Region = std::array<Range, 3>;
using Edges = std::array<std::int64_t, 3>;

inline double voxels_in(const Region& region) {
  return static_cast<double>(region[0].size()) * static_cast<double>(region[1].size()) *
         static_cast<double>(region[2].size());
}

/// What all sweeps of a network share.
struct StreamSetting {
  std::shared_ptr<const Device> device;
  ElementType type;
  NetworkOptions options;
  std::map<std::string, Shape> chunks{};
  mutable std::map<Geometry, double> known_savings{};

  [[nodiscard]] ElementType arithmetic() const { return arithmetic_for(type); }
  /// If not, blocks are copied to the device and back.
  [[nodiscard]] bool shares_memory() const { return device->reaches(MemoryKind::host); }
  /// Unless it `transforms`, they leave out the engines that `transforms_weights`.
  [[nodiscard]] NetworkOptions options_for(bool transforms) const;
  /// The share of a layer's time that those engines save, by their estimates.
  [[nodiscard]] double saved_by_transforms(const Geometry& layer) const;
};

/// Row-major parts, one after another.
struct PartBuffers {
  std::vector<TensorSpec> specs{};
  std::vector<std::size_t> offsets{};
  std::size_t bytes = 0;
  std::size_t largest = 0;
};

/// What a sweep allocates, in bytes: the most that any of its blocks needs of each.
struct Footprint {
  std::size_t reads = 0;
  std::size_t writes = 0;
  std::size_t wrapping = 0;  ///< where the pieces of a box that passes an end are read to
  std::size_t workspace = 0;
  std::size_t constants = 0;
  std::size_t widened = 0;  ///< the largest weight, in double on the host while it is packed
  std::size_t slots = 1;    ///< blocks for which the host has room

  [[nodiscard]] std::size_t staging() const { return slots * (reads + writes) + wrapping; }
};

/// The same by where it lies. If the device shares the host's memory, nothing is pinned.
struct Allocations {
  std::size_t pinned = 0;
  std::size_t on_device = 0;
  std::size_t constants = 0;
  std::size_t packing = 0;  ///< on the host, while the constants are made

  bool operator==(const Allocations&) const = default;
};

Allocations allocations_for(const StreamSetting& setting, const Footprint& footprint);
/// The budget that they take, with `kept` more bytes on the host.
std::size_t budget_for(const StreamSetting& setting, const Allocations& allocations,
                       std::size_t kept);

/// That in which a value enters and leaves a block.
ElementType held_type(const StreamSetting& setting, const Sweeps& sweeps, int value);

/// It borrows all but the region.
struct SweepPart {
  const StreamSetting* setting;
  const Sweeps* sweeps;
  const Sweep* sweep;
  Region region;

  [[nodiscard]] bool is_idle() const { return voxels_in(region) == 0; }
  [[nodiscard]] Edges counts(const Edges& edges) const;
  [[nodiscard]] Range slab(std::size_t axis, std::int64_t edge, std::int64_t index) const;
  [[nodiscard]] Crop crop(const Region& block) const;
  [[nodiscard]] PartBuffers buffers(const std::vector<Part>& parts) const;
  /// Without the workspace and the constants.
  [[nodiscard]] Footprint footprint(const Crop& crop, const Edges& edges) const;
  [[nodiscard]] NetworkSchedule schedule(const Crop& crop, bool transforms) const;
};

}  // namespace voxfuse::detail
