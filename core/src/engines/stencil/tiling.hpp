// The stencil engine's choice of tile, and its weights.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engines/engine.hpp"

namespace voxfuse::detail::stencil {

struct Tiling {
  static constexpr int block_channels = 16;
  /// A thread's outputs along h and along w.
  static constexpr int patch = 4;

  /// Of a marching team, whose sums stay in registers: one for each thread of a GPU.
  static constexpr int marching_patches = 128;

  Boxes boxes{};
  bool marches = false;
  int size = 0;            ///< of the kernel along h and w
  int channels = 0;        ///< of the whole output
  Divider in_channels{};   ///< of one group
  Divider out_channels{};  ///< of one group
  Divider blocks{};
  int stages = 0;  ///< counts [plane of the kernel][input channel]
  Index3 first_tap{};
  int plane_step = 1;
  int dilation = 1;  ///< along d
  RowMajor patches{};
  Divider patch_count{};
  Divider tile_pitch{};
  int positions = 0;  ///< of one channel's tile
  int slice_pitch = 0;
  int teams = 0;
  int scratch_bytes = 0;
  double instructions = 0;  ///< of all threads
};

inline WeightFormat format_of(const Tiling& tiling) { return {tiling.marches ? 1 : 0}; }

/// Why the engine cannot serve this layer; empty if it can.
std::string refusal_of(const Problem& problem);

/// Nothing if no tile fits scratch and meets the demands.
std::optional<Tiling> choose_tiling(const Problem& problem, const DeviceFacts& device);

/// Floats as [out channel][stage][tap of the plane], each plane filled up to whole quads. For
/// marching, the kernel's rows take the place of its planes.
std::vector<std::byte> pack(const Tiling& tiling, const Geometry& geometry,
                            std::span<const double> weights);

}  // namespace voxfuse::detail::stencil
