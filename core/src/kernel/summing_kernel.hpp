// An elementwise pass that also sums each channel. A team takes some chunks of one row, in which a
// thread always meets the same four channels. Its sums are one partial, and those that the plan has
// beyond the teams are zero.
#pragma once

#include "kernel/elementwise_kernel.hpp"
#include "kernel/summary.hpp"

namespace voxfuse::detail {

template <class M, class T>
struct SummingKernel : ElementwiseKernel<M, T, false> {
  using Base = ElementwiseKernel<M, T, false>;
  using Base::program;
  using Base::summing;
  using Base::tiling;

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    T* const sums = team_scratch<T>(team, SummingTiling::scratch_bytes);
    // Backwards, as the end of what the last pass wrote is still in the cache.
    const Division own = summing.row_teams(tiling.teams - 1 - team.league_rank());
    for_each_item<M>(team, tiling.spacing.divisor(), [&](int turn) {
      Quad<T> totals{};
      VOXFUSE_KEEP_LOOP
      for (int chunk = own.remainder; chunk < summing.chunks; chunk += summing.row_teams.divisor())
        M::reread(*this).add_chunk(own.quotient, chunk, turn, totals);
      quad_at(sums + 4 * turn) = totals;
    });
    M::barrier(team);
    for_each_item<M>(team, M::reread(tiling).period.divisor(),
                     [&](int channel) { M::reread(*this).write_partials(own, channel, sums); });
    M::barrier(team);
  }

  KOKKOS_FORCEINLINE_FUNCTION void add_chunk(int row, int chunk, int turn, Quad<T>& totals) const {
    const typename Base::Share share =
        this->locate(row * tiling.row_items.divisor() + chunk * tiling.spacing.divisor() + turn);
    typename Base::Values values = {};
    M::reread(*this).compute(share, values);
    if (program.store.data) M::reread(*this).write(M::reread(program).store, share, values);
    VOXFUSE_UNROLL
    for (int lane = 0; lane < 4; ++lane) {
      T sum = 0;
      VOXFUSE_UNROLL
      for (int slot = 0; slot < Base::slots; ++slot)
        sum += slot < M::afresh(share.quads) ? values[lane][slot] : 0;
      totals.lane[lane] += sum;
    }
  }

  /// `own` is the team's row, and its number there.
  KOKKOS_FORCEINLINE_FUNCTION void write_partials(Division own, int channel, const T* sums) const {
    double total = 0;
    for (int at = channel; at < 4 * tiling.spacing.divisor(); at += tiling.period.divisor())
      total += sums[at];
    const Division row = tiling.rows(own.quotient);
    for (int part = own.remainder; part < summing.partials; part += summing.row_teams.divisor()) {
      const T sum = part == own.remainder ? static_cast<T>(total) : 0;
      // For the host, nvcc would drop the designators of a braced list here.
      *program.reduced.template at<Partial<T>>(row.quotient, row.remainder + channel,
                                               {0, 0, part}) = Partial<T>{0, sum};
    }
  }
};

}  // namespace voxfuse::detail
