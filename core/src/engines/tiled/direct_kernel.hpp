// One team computes a block of output channels for a stack of boxes. It stages a few input channels
// at a time, with their halo, and each thread slides the kernel's rows over 8 channels x 8 voxels
// in registers. Phases along d and h take turns; a strip holds both phases along w.
#pragma once

#include "engines/tiled/main_loop.hpp"
#include "kernel/finish.hpp"

namespace voxfuse::detail::tiled {

template <class M, class Patterns>
struct DirectKernel : Arguments {
  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    auto* const scratch = team_scratch<float>(team, tiling.scratch_bytes);
    const auto phases = static_cast<int>(tiling.boxes.phases.volume());
    Job job = job_of(team.league_rank());
    VOXFUSE_KEEP_LOOP
    for (const int end = tiling.boxes.stack_end(job.box); job.box.d < end; ++job.box.d) {
      VOXFUSE_KEEP_LOOP
      for (int phase = 0; phase < phases; ++phase) {
        Threads<M> threads;
        threads.clear();
        M::reread(*this).template add_tap_group<Patterns, false>(team, job, phase, scratch,
                                                                 threads);
        M::barrier(team);
        const Slice<float> slice = M::reread(*this).slice_of(job, phase, scratch);
        threads.each(team, tiling, [&](int /*thread*/, const Role& role, const Sums& totals) {
          hand_over(slice, role, totals);
        });
        finish<M>(team, program, slice);
      }
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void hand_over(const Slice<float>& slice, const Role& role,
                                             const Sums& totals) const {
    VOXFUSE_UNROLL
    for (int first = 0; first < strip_channels; first += 4) {
      const int channel = role.channel(tiling, first);
      float values[4][strip_voxels];
      VOXFUSE_UNROLL
      for (int row = 0; row < 4; ++row) {
        VOXFUSE_UNROLL
        for (int i = 0; i < strip_voxels; ++i) values[row][i] = totals[first + row][i];
      }
      run_in_registers<M, 1>(program, slice.sample, slice.first_channel + channel, values);
      VOXFUSE_UNROLL
      for (int row = 0; row < 4; ++row) {
        write_strip(slice.at(channel + row, role.strip * strip_voxels), values[row]);
      }
    }
  }
};

}  // namespace voxfuse::detail::tiled
