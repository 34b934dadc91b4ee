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
    const int spacing = tiling.spacing.divisor();
    const int period = tiling.period.divisor();
    for_each_item<M>(team, spacing, [&](int turn) {
      quad_at(sums + 4 * turn) = M::reread(*this).sum_chunks(
          own.quotient * tiling.row_items.divisor() + turn, own.remainder);
    });
    M::barrier(team);
    const Division row = tiling.rows(own.quotient);
    for_each_item<M>(team, period, [&](int channel) {
      double total = 0;
      for (int at = channel; at < 4 * spacing; at += period) total += sums[at];
      for (int part = own.remainder; part < summing.partials; part += summing.row_teams.divisor()) {
        const T sum = part == own.remainder ? static_cast<T>(total) : 0;
        // For the host, nvcc would drop the designators of a braced list here.
        *program.reduced.template at<Partial<T>>(row.quotient, row.remainder + channel,
                                                 {0, 0, part}) = Partial<T>{0, sum};
      }
    });
    M::barrier(team);
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Quad<T> sum_chunks(int first_item, int chunk) const {
    Quad<T> totals{};
    VOXFUSE_KEEP_LOOP
    for (; chunk < summing.chunks; chunk += summing.row_teams.divisor()) {
      const typename Base::Share share =
          this->locate(first_item + chunk * tiling.spacing.divisor());
      typename Base::Values values = {};
      this->compute(share, values);
      if (program.store.data) this->write(program.store, share, values);
      VOXFUSE_UNROLL
      for (int lane = 0; lane < 4; ++lane) {
        T sum = 0;
        VOXFUSE_UNROLL
        for (int slot = 0; slot < Base::slots; ++slot)
          sum += slot < share.quads ? values[lane][slot] : 0;
        totals.lane[lane] += sum;
      }
    }
    return totals;
  }
};

}  // namespace voxfuse::detail
