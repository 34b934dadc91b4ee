// The input of one box in scratch, arranged so that a tap is a fixed offset for all cells.
//
// Each axis is staged as a few runs of positions one stride apart. Taps whose offsets differ by a
// few strides share a run, so a stride of 2 takes two runs, and a wide dilation one for each tap.
//
//   [channel][run along w][plane of any run][row of any run][column]
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "host/routines.hpp"
#include "host/teams.hpp"
#include "kernel/loader.hpp"

namespace voxfuse::detail::host {

struct StagedAxis {
  struct Run {
    int origin;
    int length;
  };

  /// `offsets` rise. Without `shares_runs` no run has a halo, so narrow rows fill whole vectors.
  StagedAxis(std::span<const int> offsets, int step, int cells, bool shares_runs = true);

  /// The run of a tap, and its place in it for the first cell.
  [[nodiscard]] Division find(int offset) const;
  /// That place, counted through all runs.
  [[nodiscard]] int index_of(int offset) const;

  int step;
  int cells;
  std::vector<Run> runs;
  std::int64_t length = 0;  ///< of all runs
  int longest = 0;
  /// Later positions repeat this one.
  int last = INT32_MAX;
};

/// What the size and the cost of a tile depend on.
struct StagedShape {
  StagedShape(const StagedAxis& d, const StagedAxis& h, const StagedAxis& w, int row_unit);

  [[nodiscard]] bool fits() const;
  [[nodiscard]] int plane_pitch() const { return static_cast<int>(rows) * row_pitch; }
  [[nodiscard]] int run_pitch() const { return static_cast<int>(planes) * plane_pitch(); }
  /// With a line to spare for the vectors that reach past the last row.
  [[nodiscard]] int channel_pitch() const {
    return static_cast<int>(odd_lines(runs * run_pitch() + line_floats));
  }
  [[nodiscard]] std::int64_t floats(int channels) const;

  std::int64_t planes;
  std::int64_t rows;
  int runs;
  int run_length;
  int row_pitch;
  int step;
};

struct StagedTile {
  StagedAxis d;
  StagedAxis h;
  StagedAxis w;
  StagedShape shape;

  [[nodiscard]] int offset_of(Index3 tap) const;
  /// Locates a box in the input, and takes scratch for so many channels. The caller then says
  /// which.
  [[nodiscard]] Staging locate(const Loader& input, Index3 first_cell, int channels,
                               ScratchCursor& scratch) const;
  void prefetch(const Loader& input, int sample, Index3 first_cell, int first_channel, int channels,
                Prefetcher& prefetcher) const;
};

/// Says which channels the next stage copies.
inline void aim(Staging& staging, const Loader& input, int sample, int first_channel,
                int channels) {
  staging.first = sample * input.tensor.n + first_channel * input.tensor.c;
  staging.channels = channels;
  if (input.prologue.table) staging.prologue = input.prologue.at(sample, first_channel);
}

/// Whether staging transposes, which it does for a vector of channels at once.
inline bool has_channels_last(const TensorRef& input) { return input.c == 1 && input.w != 1; }

}  // namespace voxfuse::detail::host
