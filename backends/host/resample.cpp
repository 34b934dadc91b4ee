// Resampling on a CPU. A team takes a band of rows of one channel through all planes. It widens
// each source row once, blends those into the band's rows, and blends two such bands into each
// plane. So only the first stage, on the fewest values, is not a scan over vectors.
#include <algorithm>
#include <array>

#include "host/passes.hpp"
#include "kernel/resample_kernel.hpp"

namespace voxfuse::detail::host {
namespace {

/// Two bands fit the second cache many times, and a few rows the first.
constexpr int band_floats = 8192;
constexpr int most_columns = 1024;

/// Two arrays, each made from one source position.
class Pair {
 public:
  Pair(ScratchCursor& scratch, int floats)
      : values_{scratch.take<float>(floats), scratch.take<float>(floats)} {}

  void forget() { positions_ = {ResampleTap::fills, ResampleTap::fills}; }

  /// The arrays of both of a tap's positions. `make(position, values)` fills those that are new.
  template <class Make>
  std::array<const float*, 2> of(const ResampleTap& tap, const Make& make) {
    return {find(tap.first, tap.second, make), find(tap.second, tap.first, make)};
  }

 private:
  template <class Make>
  const float* find(int position, int needed_too, const Make& make) {
    if (positions_[0] == position) return values_[0];
    if (positions_[1] == position) return values_[1];
    const int slot = positions_[0] == needed_too ? 1 : 0;
    positions_[slot] = position;
    make(position, values_[slot]);
    return values_[slot];
  }

  std::array<float*, 2> values_;
  std::array<int, 2> positions_{ResampleTap::fills, ResampleTap::fills};
};

void blend_row(const ResampleTap& tap, const float* first, const float* second, int length,
               float* target) {
  const auto weight = tap.weight.as<float>();
  if (tap.first == tap.second) {
    std::copy_n(first, length, target);
  } else {
    for (int i = 0; i < length; ++i) target[i] = blended(first[i], second[i], weight);
  }
}

/// `origin` and `band` are in the target, and their d is unused.
void resample_band(const ResampleArguments& work, int sample, int channel, Index3 origin,
                   Index3 band, ScratchCursor scratch) {
  const auto fill = work.fill.as<float>();
  const int from_sample = work.taps[0][sample].first;
  const int from_channel = work.taps[1][channel].first;
  Pair rows(scratch, band.w);
  Pair planes(scratch, band.h * band.w);
  const auto make_plane = [&](int d, float* values) {
    const auto widen_row = [&](int h, float* row) {
      const auto* const source = work.source.at<const float>(from_sample, from_channel, {d, h, 0});
      const std::int64_t stride = work.source.w;
      for (int w = 0; w < band.w; ++w) {
        const ResampleTap& tap = work.taps[4][origin.w + w];
        row[w] = tap.first == ResampleTap::fills
                     ? fill
                     : blended(source[tap.first * stride], source[tap.second * stride], tap);
      }
    };
    rows.forget();
    for (int h = 0; h < band.h; ++h, values += band.w) {
      const ResampleTap& tap = work.taps[3][origin.h + h];
      if (tap.first == ResampleTap::fills) {
        std::fill_n(values, band.w, fill);
      } else {
        const auto [first, second] = rows.of(tap, widen_row);
        blend_row(tap, first, second, band.w, values);
      }
    }
  };
  for (int d = 0; d < work.tiling.voxels.d; ++d) {
    const ResampleTap& tap = work.taps[2][d];
    auto* const target = work.target.at<float>(sample, channel, {d, origin.h, origin.w});
    if ((from_sample | from_channel | tap.first) < 0) {
      for (int h = 0; h < band.h; ++h) std::fill_n(target + h * work.target.h, band.w, fill);
      continue;
    }
    const auto [first, second] = planes.of(tap, make_plane);
    for (int h = 0; h < band.h; ++h) {
      blend_row(tap, first + h * band.w, second + h * band.w, band.w, target + h * work.target.h);
    }
  }
}

}  // namespace

bool launch_resample(const Launcher& launcher, const std::string& label,
                     const ResampleArguments& work) {
  const Index3 voxels = work.tiling.voxels;
  const int channels = work.tiling.channels.divisor();
  const int columns = std::min(voxels.w, most_columns);
  const int rows = std::min(voxels.h, band_floats / columns);
  const Index3 bands{1, divide_up(voxels.h, rows), divide_up(voxels.w, columns)};
  const std::int64_t teams = bands.volume() * channels * work.tiling.samples;
  if (work.source.storage != Storage::native || work.target.storage != Storage::native ||
      work.target.w != 1 || teams > max_teams) {
    return false;
  }
  launcher(label, static_cast<int>(teams), TeamsOf([&](int team, float* memory) {
             const Index3 origin{0, team / bands.w % bands.h * rows, team % bands.w * columns};
             const int rest = team / bands.w / bands.h;
             resample_band(
                 work, rest / channels, rest % channels, origin,
                 {1, std::min(rows, voxels.h - origin.h), std::min(columns, voxels.w - origin.w)},
                 ScratchCursor(memory));
           }));
  return true;
}

}  // namespace voxfuse::detail::host
