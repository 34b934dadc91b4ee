#include "cuda/pipelined/box.hpp"

#include <algorithm>

#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda::pipelined {

std::optional<Box> box_for(const Problem& problem, const Tile& tile, int channels) {
  constexpr int longest_side = 256;
  const Geometry& geometry = problem.geometry;
  const TensorRef& input = problem.input;
  const int bytes = stored_bytes<float>(input);
  const int unit = copy_unit_bytes / bytes;
  const bool has_channels_last = input.c == 1;
  const std::int64_t starts =
      has_channels_last ? input.w | (geometry.groups > 1 ? geometry.in_channels : 0) : input.c;
  if ((!has_channels_last && input.w != 1) || (starts | input.n | input.d | input.h) % unit != 0 ||
      geometry.padding_mode != PaddingMode::zeros) {
    return std::nullopt;
  }
  Box box{.extents = tile.reach, .voxel_bytes = channels * bytes, .channel_bytes = bytes};
  if (!has_channels_last) {
    const bool starts_alike =
        tile.strips.divisor() == 1 || tile.width * tile.input_step.w % unit == 0;
    const int lead = starts_alike ? tile.first_offset.w & (unit - 1) : unit - 1;
    box.extents.w = round_up(lead + tile.reach.w, unit);
    box.unit_voxels = unit;
    box.voxel_bytes = bytes;
  }
  if (std::max({box.extents.d, box.extents.h, box.extents.w}) > longest_side ||
      box.extents.volume() > std::int64_t{longest_side} * longest_side) {
    return std::nullopt;
  }
  box.bytes = static_cast<int>(box.extents.volume()) * channels * bytes;
  if (!has_channels_last) box.channel_bytes = box.bytes / channels;
  return box;
}

}  // namespace voxfuse::detail::cuda::pipelined
