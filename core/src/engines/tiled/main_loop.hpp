// What the two tiled kernels share: a team's job, and the loop over the stages of one tap group.
#pragma once

#include <cstdint>

#include "engines/tiled/products.hpp"
#include "engines/tiled/staging.hpp"
#include "engines/tiled/tables.hpp"

namespace voxfuse::detail::tiled {

struct Job {
  Index3 box;  ///< the one in work, of the team's stack
  int sample;  ///< of the output, which counts the parts of split sums too
  int group;
  int block;  ///< within the group
};

struct Arguments {
  Tiling tiling;
  Tables tables;
  Loader input;
  Program program;

  /// Teams that read the same input are neighbours.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Job job_of(int team) const {
    const int block = tiling.block_teams.peel(team);
    const Index3 box = tiling.boxes.peel(team);
    const int group = tiling.groups.peel(team);
    return {box, team, group, block};
  }

  /// Counts through all groups.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int block_of(const Job& job) const {
    return job.group * tiling.blocks_per_group.divisor() + job.block;
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Slice<float> slice_of(const Job& job, int phase,
                                                                  float* scratch) const {
    const Index3 box = tiling.boxes.box;
    const int first_in_group = job.block * tiling.block_channels;
    return {.values = scratch,
            .pitch = slice_pitch(box.d * box.h * box.w),
            .sample = job.sample,
            .first_channel = job.group * tiling.out_channels + first_in_group,
            .channels = lesser(tiling.block_channels, tiling.out_channels - first_in_group),
            .channel_block = block_of(job),
            .voxel_block = tiling.boxes.voxel_block(job.box, phase),
            .run = tiling.boxes.run(job.box, tiling.phases.cell(phase))};
  }

  /// Where the staged tile begins in the padded input.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Index3 corner_of(const Job& job,
                                                             const TapGroupEntry& tap_group) const {
    const Index3 cell = tiling.boxes.first_cell(job.box);
    return {cell.d * tiling.input_step.d + tap_group.first_plane,
            cell.h * tiling.input_step.h + tap_group.first_row,
            cell.w / strip_voxels * tiling.input_step.w + tiling.first_column};
  }

  /// Adds a tap group to the totals. A barrier comes before it writes the scratch, but none
  /// follows.
  template <class Patterns, bool Transforms, class M, class Team>
  KOKKOS_FORCEINLINE_FUNCTION void add_tap_group(const Team& team, const Job& job, int index,
                                                 float* scratch, Threads<M>& threads) const {
    const TapGroupEntry tap_group = tables.tap_groups[index];
    if (tap_group.taps == 0) return;
    const Stager<M> stager{tiling, input, scratch};
    const Index3 corner = corner_of(job, tap_group);
    const auto [sample, part] = tiling.split_k(job.sample);
    const int point_weights = tiling.block_channels * tiling.taps;
    const int term_weights = (Transforms ? filter_points : 1) * point_weights;
    const float* const weights =
        tables.weights + tap_group.first_weight + stride_times(block_of(job), tables.block_weights);
    int* const terms = stager.template at<int>(tiling.places.terms);

    M::barrier(team);
    stager.locate_columns(team, corner.w);
    for_each_item<M>(team, tap_group.taps * tiling.stage_channels + 1,
                     [&](int term) { terms[term] = tables.terms[tap_group.first_term + term]; });
    VOXFUSE_KEEP_LOOP
    for (int channel = part * tiling.stage_channels, located = 0; channel < tiling.in_channels;
         channel += tiling.split_k.divisor() * tiling.stage_channels) {
      const int channels = lesser(tiling.stage_channels, tiling.in_channels - channel);
      if (channels != located) stager.locate_rows(team, corner, channels);
      located = channels;
      M::barrier(team);
      stager.copy_weights(team, weights + stride_times(channel, tap_group.taps * term_weights),
                          channels * tap_group.taps * term_weights);
      stager.load_tile(team, sample, job.group * tiling.in_channels + channel, channels,
                       Transforms);
      M::barrier(team);
      // One channel of a large kernel is more than a chain.
      VOXFUSE_KEEP_LOOP
      for (int done = 0; done < channels * tap_group.taps; done += tiling.chain_terms) {
        threads.each(team, tiling, [&](int /*thread*/, const Role& role, Sums& totals) {
          const Index3 strip = tiling.strips.cell(role.strip);
          const Index3 pitch = tiling.strip_pitch;
          const Operands operands{
              .inputs = scratch + (strip.d * pitch.d + strip.h * pitch.h + strip.w * pitch.w +
                                   role.point * tiling.row_pitch),
              .weights =
                  scratch + (tiling.places.weights + role.channel(tiling, 0) * tiling.taps +
                             (Transforms ? role.point * point_weights : 0) + done * term_weights),
              .to_second_quad = point_weights / 2,
              .term_weights = term_weights,
              .terms = terms + done,
              .term_count = lesser(channels * tap_group.taps - done, tiling.chain_terms)};
          multiply<M, Patterns::first, Patterns::end>(tiling.pattern, operands, totals);
        });
      }
    }
  }
};

}  // namespace voxfuse::detail::tiled
