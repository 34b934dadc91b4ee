// One team joins the partials of one statistic, in an order that depends on their number alone.
#pragma once

#include <cstdint>

#include "kernel/summary.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail {

struct MergeArguments {
  static constexpr int max_lanes = 128;
  static constexpr int scratch_bytes = max_lanes * sizeof(Summary);

  TensorRef partials{};  ///< row-major (n, c, 1, 1, voxel block)
  Statistic statistic{};
  int teams = 0;
  int groups = 1;
  int group_channels = 1;    ///< channels that share a statistic
  int written_channels = 1;  ///< how many of them get a copy of it
  int samples = 1;           ///< samples that share a statistic
  int voxel_blocks = 0;
};

template <class T>
struct MergeKernel : MergeArguments {
  template <class Team>
  KOKKOS_FUNCTION void operator()(const Team& team) const {
    const int first_sample = team.league_rank() / groups;
    const int group = team.league_rank() % groups;
    const std::int64_t count = std::int64_t{group_channels} * voxel_blocks;
    // About the square root of the count, which balances the two rounds.
    int lanes = 1;
    while (lanes < max_lanes && std::int64_t{lanes} * lanes < count) lanes *= 2;

    auto* summaries = team_scratch<Summary>(team, scratch_bytes);
    for_each_item(team, lanes, [&](int lane) {
      summaries[lane] = merge(statistic.reducer, [&](const auto& take) {
        for (int sample = first_sample; sample < first_sample + samples; ++sample) {
          const auto* first = partials.at<const Partial<T>>(sample, group * group_channels);
          for (std::int64_t i = lane; i < count; i += lanes) take(to_summary(first[i]));
        }
      });
    });
    team.team_barrier();
    for_each_item(team, written_channels, [&](int copy) {
      const Summary total = merge(statistic.reducer, [&](const auto& take) {
        for (int lane = 0; lane < lanes; ++lane) take(summaries[lane]);
      });
      statistic.write<T>(total, first_sample, group * written_channels + copy, {});
    });
  }
};

}  // namespace voxfuse::detail
