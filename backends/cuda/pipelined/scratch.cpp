#include "cuda/pipelined/scratch.hpp"

#include <algorithm>

namespace voxfuse::detail::cuda::pipelined {

void map_scratch(Tiling& tiling) {
  ScratchMap& map = tiling.scratch;
  const int converters = tiling.kernel().converters();
  tiling.round_positions = group_threads / 2 / tiling.stage_lines;
  tiling.round_bytes = tiling.tile.position(tiling.round_positions) * line_entry_bytes;
  tiling.rounds = divide_up(tiling.tile.positions, tiling.round_positions);
  constexpr int bank_bytes = 128;
  // Where neighbouring threads take different lines, each line starts in other banks.
  const int skew = tiling.has_channels_last ? bank_bytes / tiling.stage_lines % bank_bytes : 0;
  map.line_bytes = round_up(tiling.tile.positions * line_entry_bytes - skew, bank_bytes) + skew;
  map.part_bytes = tiling.stage_lines * map.line_bytes;
  map.tile_bytes = round_up(tiling.parts() * map.part_bytes, ring_alignment) + ring_alignment;
  const int step_bytes = tiling.parts() * tiling.kernel().columns * 2 * line_entry_bytes;
  map.weight_bytes = tiling.chain_steps * step_bytes + static_cast<int>(sizeof(WeightSlot));
  map.weights = static_cast<int>(sizeof(Fixed)) + converters * tiling.tile_slots * map.tile_bytes;
  map.offsets = map.weights + tiling.weight_slots * map.weight_bytes;
  constexpr int first_rounds = 8;  // which a converter loads however few there are
  tiling.offset_rounds = Divider(std::max(tiling.rounds + most_batch_rounds - 1, first_rounds) | 1);
  map.offsets_length = tiling.offset_rounds.divisor() * tiling.round_positions;
  map.moments = map.offsets + round_up(converters * map.offsets_length * 4, ring_alignment);
  const int moment_bytes =
      tiling.kernel().consumer_warps() * tiling.block_units * static_cast<int>(sizeof(UnitMoments));
  map.boxes = map.moments + round_up(moment_bytes, ring_alignment);
  map.box_bytes = round_up(tiling.box.bytes, ring_alignment);
  map.end = map.boxes + converters * map.box_bytes;
}

}  // namespace voxfuse::detail::cuda::pipelined
