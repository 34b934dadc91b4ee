#include "cuda/wgmma/scratch.hpp"

#include <algorithm>

namespace voxfuse::detail::cuda {

bool fit_scratch(WgmmaTiling& tiling, int block_terms, int scratch_bytes) {
  const WgmmaShape& shape = wgmma_shapes[tiling.shape];
  const RowChoice& rows = tiling.rows;
  const int positions = tiling.positions.divisor();
  constexpr int entry_bytes = 16;
  constexpr int pieces_bytes = team_warps * WgmmaTiling::piece_floats * 4;
  if (tiling.job_lines > scratch_bytes) return false;
  const int most_lines = std::min(shape.items * gpu_team_size / positions, tiling.job_lines);
  for (int lines = most_lines;; --lines) {
    if (lines < (shape.one_stage ? tiling.job_lines : 1)) return false;
    tiling.stages = divide_up(tiling.job_lines, lines);
    // A step takes two terms, and a line may have an odd number.
    const int unit = tiling.stages > 1 && lines > 1 ? 2 : 1;
    tiling.stage_lines = round_up(divide_up(tiling.job_lines, tiling.stages), unit);
    if (tiling.stage_lines > lines) continue;
    tiling.tile_items = tiling.stage_lines * positions;
    tiling.job_steps = tiling.job_blocks * ((block_terms + tiling.stages) / 2);
    tiling.warps_start =
        WgmmaTiling::header_start + entry_bytes * (1 + tiling.job_blocks * tiling.stages);
    tiling.slots_start = tiling.warps_start + entry_bytes * team_warps * tiling.job_blocks;
    tiling.terms_start = tiling.slots_start + entry_bytes * tiling.slot_count();
    tiling.sources_start = round_up(tiling.terms_start + 4 * tiling.job_steps, entry_bytes);
    tiling.header_bytes = tiling.sources_start - WgmmaTiling::header_start;
    tiling.positions_start = tiling.sources_start + entry_bytes * tiling.slot_count();
    tiling.tile_start = round_up(tiling.positions_start + 4 * tiling.source_count * positions, 16);
    tiling.tile_end = tiling.tile_start + tiling.tile_items * (shape.rounds ? 16 : 32);
    tiling.columns_start = tiling.tile_end + pieces_bytes;
    tiling.direct_bytes = tiling.columns_start + 4 * round_up(rows.pair * shape.columns, warp_size);
    if (tiling.direct_bytes <= scratch_bytes) break;
  }

  // Steps run on 16 channels at a time, also where the last slice has only 8.
  const int channels = shape.round_rows() / rows.pair + rows.slice_channels() % warp_rows;

  const int slice_bytes = 4 * (channels * shape.slice_pitch(rows.pair) + 32);
  const bool keeps_tile = tiling.job_blocks > 1 && tiling.tile_end + slice_bytes <= scratch_bytes;
  tiling.slice_start = keeps_tile ? tiling.tile_end : tiling.tile_start;
  tiling.sliced_bytes = std::max(tiling.slice_start + slice_bytes, tiling.tile_end);
  return tiling.sliced_bytes <= scratch_bytes;
}

}  // namespace voxfuse::detail::cuda
