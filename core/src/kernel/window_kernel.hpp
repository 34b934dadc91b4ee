// Reduces a five-axis window of a stored tensor for each output: pools, and the reductions whose
// axes a slice cannot serve.
#pragma once

#include <cstdint>

#include "kernel/summary.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail {

struct WindowAxis {
  int extent = 1;  ///< of the source
  int outputs = 1;
  int size = 1;
  int stride = 1;
  int padding = 0;
  int repeat = 1;  ///< neighbouring outputs with the same window, as the channels of a group
};

struct WindowArguments {
  static constexpr int outputs_per_team = 128;

  TensorRef source{};
  Statistic statistic{};
  WindowAxis axes[5]{};
  std::int64_t outputs = 0;
  int teams = 0;
};

template <class T>
struct WindowKernel : WindowArguments {
  template <class Team>
  KOKKOS_FUNCTION void operator()(const Team& team) const {
    for_each_item(team, outputs_per_team, [&](int item) {
      const std::int64_t output = std::int64_t{team.league_rank()} * outputs_per_team + item;
      if (output < outputs) reduce(output);
    });
  }

  KOKKOS_FORCEINLINE_FUNCTION void reduce(std::int64_t output) const {
    int index[5];
    int begin[5];
    int end[5];
    VOXFUSE_UNROLL
    for (int i = 4; i >= 0; --i) {
      const WindowAxis& axis = axes[i];
      index[i] = static_cast<int>(output % axis.outputs);
      output /= axis.outputs;
      const int first = index[i] / axis.repeat * axis.stride - axis.padding;
      begin[i] = greater(first, 0);
      end[i] = lesser(first + axis.size, axis.extent);
    }
    const Summary summary = merge(statistic.reducer, [&](const auto& take) {
      for (int n = begin[0]; n < end[0]; ++n) {
        for (int c = begin[1]; c < end[1]; ++c) {
          for (int d = begin[2]; d < end[2]; ++d) {
            for (int h = begin[3]; h < end[3]; ++h) {
              const T* row = source.at<const T>(n, c, {d, h, 0});
              for (int w = begin[4]; w < end[4]; ++w) take(Summary{1, row[w * source.w], 0});
            }
          }
        }
      }
    });
    statistic.write<T>(summary, index[0], index[1], {index[2], index[3], index[4]});
  }
};

}  // namespace voxfuse::detail
