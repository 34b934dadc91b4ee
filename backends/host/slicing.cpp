#include "host/slicing.hpp"

#include <algorithm>

namespace voxfuse::detail::host {

SliceRoom::SliceRoom(Index3 box, int channels, int lanes)
    : pitch(odd_lines(std::int64_t{box.d} * box.h * round_up(box.w, lanes))),
      value_floats(channels * pitch),
      spare_floats(2 * lanes * pitch),
      lanes(lanes) {}

VectorSlice SliceRoom::take(ScratchCursor& scratch, Index3 extents) const {
  VectorSlice slice{};
  slice.values = scratch.take<float>(value_floats);
  slice.spare = scratch.take<float>(spare_floats);
  slice.pitch = static_cast<int>(pitch);
  slice.row_pitch = round_up(extents.w, lanes);
  slice.extents = extents;
  return slice;
}

VectorSlice slice_in(const Boxes& boxes, Index3 box, int sample, const SliceRoom& room,
                     ScratchCursor& scratch) {
  const VoxelRun run = boxes.run(box, {});
  VectorSlice slice = room.take(scratch, run.extents);
  slice.sample = sample;
  slice.voxel_block = boxes.voxel_block(box, 0);
  slice.origin = run.origin;
  return slice;
}

void prefetch_tail(const Program& program, const VectorSlice& slice, int first, int count,
                   Prefetcher& prefetcher) {
  const auto add = [&](const TensorRef& tensor) {
    prefetcher.add(tensor, slice.sample, slice.first_channel + first, count, slice.origin,
                   slice.extents);
  };
  add(program.store);
  for (const Instruction& step : std::span(program.instructions, program.steps)) {
    if (step.op >= Op::add && step.op <= Op::divide) add(step.operand);
  }
}

std::vector<int> even_sizes(int extent, int unit, int most) {
  const int units = divide_up(extent, unit);
  std::vector<int> sizes;
  // Sizes fall by at least a quarter each time, which keeps the list short.
  for (int limit = std::max(most / unit, 1); limit >= 1;) {
    const int size = divide_up(units, divide_up(units, limit));
    sizes.push_back(std::min(size * unit, extent));
    limit = size - divide_up(size, 4);
  }
  return sizes;
}

std::vector<ChannelBlocks> channel_choices(const Problem& problem, int tile_rows, int most) {
  const int groups = problem.geometry.groups;
  const int channels = problem.geometry.out_channels;
  if (problem.demands.whole_channels) return {{groups, channels, groups * channels}};
  std::vector<ChannelBlocks> choices;
  // A vector of channels at most, as that is what transposing takes.
  for (const int joined :
       {std::min(groups, line_floats / channels), std::min(groups, 4 / channels)}) {
    if (joined > 1) choices.push_back({groups, channels, joined * channels});
  }
  for (const int size : even_sizes(channels, 2 * tile_rows, most)) {
    choices.push_back({groups, channels, size});
  }
  return choices;
}

Cover::Cover(ScratchCursor& scratch, Index3 extents, int plane_pitch, int row_pitch, int lanes)
    : starts(scratch.take<int>(std::int64_t{extents.d} * extents.h * divide_up(extents.w, lanes))),
      row_starts(scratch.take<int>(std::int64_t{extents.d} * extents.h)) {
  const int aligned_pitch = round_up(extents.w, lanes);
  int covered = 0;
  for (int plane = 0, number = 0; plane < extents.d; ++plane) {
    for (int row = 0; row < extents.h; ++row, ++number) {
      const int first = plane * plane_pitch + row * row_pitch;
      covered = std::max(covered, first);
      row_starts[number] = vectors * lanes - (covered - first);
      aligns_rows = aligns_rows && row_starts[number] == number * aligned_pitch;
      for (; covered < first + extents.w; covered += lanes) starts[vectors++] = covered;
    }
  }
}

std::int64_t Cover::bound(Index3 extents, int row_pitch, int lanes) {
  const std::int64_t by_rows = std::int64_t{extents.h} * divide_up(extents.w, lanes);
  const std::int64_t in_one = divide_up(std::int64_t{extents.h - 1} * row_pitch + extents.w, lanes);
  return extents.d * std::min(by_rows, in_one);
}

std::int64_t Cover::floats(Index3 extents, int lanes) {
  return std::int64_t{extents.d} * extents.h * (divide_up(extents.w, lanes) + 1) + 2 * line_floats;
}

}  // namespace voxfuse::detail::host
