#include "host/doubles.hpp"

#include <algorithm>

#include "engines/boxing.hpp"
#include "kernel/finish.hpp"

namespace voxfuse::detail::host {
namespace {

using Machine = PlainMachine<true>;

struct TeamOfOne {
  KOKKOS_FORCEINLINE_FUNCTION static int team_rank() { return 0; }
  KOKKOS_FORCEINLINE_FUNCTION static void team_barrier() {}
};

/// `row` is null in zero padding. So are the lanes past the run, which would slow the products if
/// they held denormals.
void stage_row(const Staging& staging, const double* row, int run, double* target) {
  const int length = row ? staging.run_length : 0;
  const std::int64_t* const columns = staging.columns + run * staging.run_length;
  const auto gather = [&](int first, int end) {
    for (int i = first; i < end; ++i) target[i] = columns[i] < 0 ? 0 : row[columns[i]];
  };
  int first = length;
  int end = length;
  if (staging.step == 1 && staging.tensor.w == 1) {
    first = std::clamp(-staging.run_starts[run], 0, length);
    end = static_cast<int>(std::clamp<std::int64_t>(
        std::int64_t{staging.input_width} - staging.run_starts[run], first, length));
    if (first < end) std::copy_n(row + columns[first], end - first, target + first);
  }
  gather(0, first);
  gather(end, length);
  std::fill(target + length, target + staging.row_pitch, 0.0);
}

/// Along each channel, where the compiler can use vectors. A slice's pitch has room for whole
/// chunks.
void run_short_steps(const Program& program, const Slice<double>& slice) {
  constexpr int chunk = 32;
  for (int channel = 0; channel < slice.channels; ++channel) {
    for (int column = 0; column < slice.run.columns; column += chunk) {
      double values[1][chunk];
      std::copy_n(slice.at(channel, column), chunk, values[0]);
      run_in_registers<Machine, 1>(program, slice.sample, slice.first_channel + channel, values);
      std::copy_n(values[0], chunk, slice.at(channel, column));
    }
  }
}

void store_rows(const TensorRef& target, const Slice<double>& slice) {
  const VoxelRun& run = slice.run;
  for (int channel = 0; channel < slice.channels; ++channel) {
    for (int d = 0; d < run.extents.d; ++d) {
      for (int h = 0; h < run.extents.h; ++h) {
        std::copy_n(
            slice.at(channel, run.column({d, h, 0})), run.extents.w,
            target.at<double>(slice.sample, slice.first_channel + channel, run.voxel({d, h, 0})));
      }
    }
  }
}

}  // namespace

void stage_doubles(const Staging& staging) {
  for (int channel = 0; channel < staging.channels; ++channel) {
    const double* const source = static_cast<const double*>(staging.tensor.data) + staging.first +
                                 channel * staging.tensor.c;
    double* target = reinterpret_cast<double*>(staging.target) + channel * staging.channel_pitch;
    double* const end = target + staging.channel_pitch;
    for (int run = 0; run < staging.run_count; ++run) {
      for (const std::int64_t plane : std::span(staging.planes, staging.plane_count)) {
        for (const std::int64_t row : std::span(staging.rows, staging.row_count)) {
          stage_row(staging, plane < 0 || row < 0 ? nullptr : source + plane + row, run, target);
          target += staging.row_pitch;
        }
      }
    }
    std::fill(target, end, 0.0);
  }
}

void interleave(const double* sums, int pitch, Index3 phases, const int* row_starts,
                const Slice<double>& slice) {
  const Index3 extents = slice.run.extents;
  const int plane_rows = divide_up(extents.h, phases.h);
  for (int channel = 0; channel < slice.channels; ++channel) {
    for (int d = 0; d < extents.d; ++d) {
      for (int h = 0; h < extents.h; ++h) {
        const int first_phase = (d % phases.d * phases.h + h % phases.h) * phases.w;
        const int start = row_starts[d / phases.d * plane_rows + h / phases.h];
        double* const row = slice.at(channel, slice.run.column({d, h, 0}));
        for (int phase = 0; phase < std::min(phases.w, extents.w); ++phase) {
          const double* cell =
              sums + ((first_phase + phase) * slice.channels + channel) * pitch + start;
          if (phases.w == 1) {
            std::copy_n(cell, extents.w, row);
          } else {
            for (int w = phase; w < extents.w; w += phases.w) row[w] = *cell++;
          }
        }
      }
    }
  }
}

void finish_doubles(const Program& program, const Slice<double>& slice) {
  if (program.register_steps > 0) run_short_steps(program, slice);
  Program rest = program;
  if (program.steps == program.register_steps && program.store.data && program.store.w == 1) {
    store_rows(program.store, slice);
    rest.store = {};
  }
  finish<Machine, true>(TeamOfOne{}, rest, slice);
}

}  // namespace voxfuse::detail::host
