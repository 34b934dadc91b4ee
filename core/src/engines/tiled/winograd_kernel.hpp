// The direct kernel with Winograd's filter along h. Staging turns eight rows into eight points, and
// each point has threads and weights of its own. Eight threads then trade their sums through the
// scratch, so that each holds all points of one channel, and turn those into rows of the output.
//
// A box that winograd/rule.hpp does not admit takes plain rows in the place of the points.
#pragma once

#include "engines/tiled/admission.hpp"
#include "engines/tiled/cancellation.hpp"
#include "engines/tiled/main_loop.hpp"
#include "kernel/finish.hpp"

namespace voxfuse::detail::tiled {

template <class M>
struct WinogradKernel : Arguments {
  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    auto* const scratch = team_scratch<float>(team, tiling.scratch_bytes);
    Job job = job_of(team.league_rank());
    VOXFUSE_KEEP_LOOP
    for (const int end = tiling.boxes.stack_end(job.box); job.box.d < end; ++job.box.d) {
      const bool is_admitted = Admission<M>{M::reread(*this), job, scratch}.admits(team);
      VOXFUSE_KEEP_LOOP
      for (; job.block < tiling.blocks_per_group.divisor();
           job.block += tiling.block_teams.divisor())
        M::reread(*this).run_block(team, job, scratch, is_admitted);
      job.block = tiling.block_teams(job.block).remainder;
    }
  }

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void run_block(const Team& team, const Job& job, float* scratch,
                                             bool is_filtered) const {
    Threads<M> threads;
    if (is_filtered) {
      threads.clear();
      M::reread(*this).template add_tap_group<Filtered, true>(team, job, 0, scratch, threads);
      trade(team, scratch, threads);
      is_filtered = M::reread(*this).collect(team, job, scratch, threads);
    }
    if (!is_filtered) sum_rows(team, job, scratch, threads);
    const Slice<float> slice = M::reread(*this).slice_of(job, 0, scratch);
    threads.each(team, tiling, [&](int /*thread*/, const Role& role, const Sums& totals) {
      hand_over(slice, role, totals);
    });
    finish<M>(team, program, slice);
  }

  /// The direct method, in one tap group for each row of the kernel.
  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void sum_rows(const Team& team, const Job& job, float* scratch,
                                            Threads<M>& threads) const {
    threads.clear();
    VOXFUSE_KEEP_LOOP
    for (int tap_group = 1; tap_group <= filter_points + 1 - tiling.strip_rows; ++tap_group) {
      M::reread(*this).template add_tap_group<Filtered, false>(team, job, tap_group, scratch,
                                                               threads);
    }
    trade(team, scratch, threads);
    M::barrier(team);
  }

  /// Row r of the thread of point p becomes row p of the thread of point r.
  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void trade(const Team& team, float* scratch,
                                         Threads<M>& threads) const {
    const int point_floats = 4 * tiling.point_threads();
    const int half = filter_points * point_floats;
    M::barrier(team);
    threads.each(team, tiling, [&](int thread, const Role& role, const Sums& totals) {
      float* target = scratch + (4 * thread + role.point * (2 * half - point_floats));
      VOXFUSE_UNROLL
      for (const auto& row : totals) {
        quad_at(target) = {{row[0], row[1], row[2], row[3]}};
        quad_at(target + half) = {{row[4], row[5], row[6], row[7]}};
        target += point_floats;
      }
    });
    M::barrier(team);
    threads.each(team, tiling, [&](int thread, const Role& /*role*/, Sums& totals) {
      VOXFUSE_UNROLL
      for (int quad = 0; quad < 2 * filter_points; ++quad) {
        const Quad<float> values = quad_at(scratch + (4 * thread + quad * half));
        VOXFUSE_UNROLL
        for (int i = 0; i < 4; ++i) totals[quad / 2][quad % 2 * 4 + i] = values.lane[i];
      }
    });
  }

  /// Turns points into rows, and tells the whole team whether they stand.
  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION bool collect(const Team& team, const Job& job, float* scratch,
                                           Threads<M>& threads) const {
    const Cancellation cancellation{tiling, scratch + tiling.places.balances};
    const Index3 extents = tiling.boxes.run(job.box, {}).extents;
    threads.each(team, tiling, [&](int thread, const Role& role, Sums& totals) {
      const float size = size_of_points(totals, tiling.gains);
      VOXFUSE_UNROLL
      for (int voxel = 0; voxel < strip_voxels; ++voxel) {
        float line[filter_points];
        VOXFUSE_UNROLL
        for (int row = 0; row < filter_points; ++row) line[row] = totals[row][voxel];
        to_outputs(line, tiling.strip_rows);
        VOXFUSE_UNROLL
        for (int row = 0; row < most_filter_outputs; ++row) totals[row][voxel] = line[row];
      }
      const Index3 strip = tiling.strips.cell(role.strip);
      const bool is_inside = strip.d < extents.d && strip.w * strip_voxels < extents.w;
      const int rows = lesser(extents.h - strip.h * tiling.strip_rows, tiling.strip_rows);
      cancellation.note(thread, size, totals, is_inside ? rows : 0);
    });
    return cancellation.is_slight<M>(team);
  }

  KOKKOS_FORCEINLINE_FUNCTION void hand_over(const Slice<float>& slice, const Role& role,
                                             const Sums& totals) const {
    const int channel = role.channel(tiling, role.point);
    float values[1][most_filter_outputs * strip_voxels];
    VOXFUSE_UNROLL
    for (int i = 0; i < most_filter_outputs * strip_voxels; ++i) {
      values[0][i] = totals[i / strip_voxels][i % strip_voxels];
    }
    run_in_registers<M, 1>(program, slice.sample, slice.first_channel + channel, values);
    const Index3 strip = tiling.strips.cell(role.strip);
    const int column =
        slice.run.column({strip.d, strip.h * tiling.strip_rows, strip.w * strip_voxels});
    VOXFUSE_UNROLL
    for (int row = 0; row < most_filter_outputs; ++row) {
      if (row >= tiling.strip_rows) break;
      write_strip(slice.at(channel, column + row * tiling.boxes.box.w),
                  values[0] + row * strip_voxels);
    }
  }
};

}  // namespace voxfuse::detail::tiled
