#include "host/passes.hpp"

#include <algorithm>

#include "host/slicing.hpp"
#include "kernel/elementwise_kernel.hpp"
#include "kernel/map_kernel.hpp"

namespace voxfuse::detail::host {

void launch_map(const Launcher& launcher, const std::string& label, const MapArguments& map) {
  const Routines& routines = best_routines();
  const MapTiling& tiling = map.tiling;
  const Boxes& boxes = tiling.boxes;
  const ChannelBlocks channels{1, tiling.channels, tiling.block_channels};
  const SliceRoom room(boxes.box, tiling.block_channels, routines.lanes);
  launcher(label, tiling.teams, TeamsOf([&](int sample, float* memory) {
             Index3 box = boxes.peel(sample);
             const int channel_block = tiling.channel_blocks.peel(sample);
             for (const int end = boxes.stack_end(box); box.d < end; ++box.d) {
               ScratchCursor scratch(memory);
               VectorSlice slice = slice_in(boxes, box, sample, room, scratch);
               channels.assign(channel_block, slice);
               routines.finish(map.program, slice, {&map.source, map.parts});
             }
           }));
}

/// A row counts as one channel. If channels come last, its voxels lie along h and its
/// true channels along w.
bool launch_elementwise(const Launcher& launcher, const std::string& label,
                        const ElementwiseArguments& elementwise) {
  // So short that loads, steps and stores overlap, and many for each team.
  constexpr int slice_length = 1024;
  constexpr int team_slices = 32;
  const ElementwiseTiling& tiling = elementwise.tiling;
  if (tiling.length > max_extent) return false;
  const int period = tiling.period.divisor();
  const auto length = static_cast<int>(tiling.length);
  const Index3 extents = period > 1 ? Index3{1, length / period, period} : Index3{1, 1, length};
  const int width = std::min(extents.w, slice_length);
  const Index3 box{1, std::min(extents.h, slice_length / round_up(width, line_floats)), width};

  const auto along_row = [&](TensorRef tensor) {
    tensor.d = 0;
    tensor.h = tiling.spacing_voxels > 0 ? tensor.w : period;
    tensor.w = 1;
    return tensor;
  };
  const TensorRef source = along_row(elementwise.source);
  Program program = elementwise.program;
  program.store = along_row(program.store);
  for (Instruction& step : std::span(program.instructions, program.steps)) {
    if (step.op >= Op::add && step.op <= Op::gate) {
      step.operand = along_row(step.operand);
    } else if (period > 1) {
      step.operand.w = step.operand.c;
    }
  }

  const Routines& routines = best_routines();
  const Boxes boxes = make_boxes(extents, {1, 1, 1}, box, 1);
  const SliceRoom room(box, 1, routines.lanes);
  const std::int64_t slices = boxes.slice_count() * (tiling.items / tiling.row_items.divisor());
  const auto teams = static_cast<int>(divide_up(slices, team_slices));
  launcher(label, teams, TeamsOf([&](int team, float* memory) {
             const std::int64_t first = std::int64_t{team} * team_slices;
             for (std::int64_t i = first; i < std::min(first + team_slices, slices); ++i) {
               auto rest = static_cast<int>(i);
               const Index3 index = boxes.peel(rest);
               const int row = tiling.rows.peel(rest);
               ScratchCursor scratch(memory);
               VectorSlice slice = slice_in(boxes, index, rest, room, scratch);
               slice.first_channel = row;
               slice.channels = 1;
               routines.finish(program, slice, {&source, elementwise.parts});
             }
           }));
  return true;
}

}  // namespace voxfuse::detail::host
