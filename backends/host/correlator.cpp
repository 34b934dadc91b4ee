// A weight's gradient on a CPU. A team takes some output and input channels of one group through a
// part of the boxes. It stages each box of both factors with rows of one pitch, and sums in double.
#include <algorithm>
#include <cmath>
#include <utility>

#include "engines/boxing.hpp"
#include "host/doubles.hpp"
#include "host/passes.hpp"
#include "host/staged_tile.hpp"

namespace voxfuse::detail::host {
namespace {

/// A lane's sum from zero. The sum across lanes is then a small part of the work.
constexpr int box_vectors = 96;
constexpr int team_outputs = 32;
constexpr int team_terms = 512;
constexpr int most_taps = 4096;
/// Of the inputs, which stay in the second cache beside the outputs and the totals.
constexpr int staged_bytes = 256 << 10;

/// It is as wide as it can be, and else has the least halo.
Index3 box_of(const Geometry& geometry, int voxels, int lanes) {
  constexpr int widest = 128;
  const Index3 all = geometry.output();
  const int even = next_share(all.w, std::min(widest, voxels));
  const int width = even < all.w ? round_up(even, lanes) : even;
  const int rows = std::max(voxels / width, 1);
  const int planes = geometry.kernel().d > 1 ? static_cast<int>(std::sqrt(rows)) : 1;
  const int height = next_share(all.h, rows / std::min(planes, all.d));
  return {next_share(all.d, rows / height), height, width};
}

StagedTile tile_of(const std::array<AxisGeometry, 3>& axes, Index3 box, bool has_whole_rows,
                   int lanes) {
  const auto along = [](const AxisGeometry& axis, int cells, bool shares_runs) {
    std::vector<int> offsets(axis.kernel);
    for (int tap = 0; tap < axis.kernel; ++tap) offsets[tap] = tap * axis.dilation - axis.padding;
    return StagedAxis(offsets, axis.stride, cells, shares_runs);
  };
  const StagedAxis d = along(axes[0], box.d, true);
  const StagedAxis h = along(axes[1], box.h, true);
  const StagedAxis w = along(axes[2], box.w, has_whole_rows);
  return {d, h, w, StagedShape(d, h, w, has_whole_rows ? lanes : 1)};
}

struct CorrelatedTiles {
  Index3 box;
  StagedTile inputs;
  StagedTile outputs;
};

std::optional<CorrelatedTiles> tiles_for(const Geometry& geometry, int lanes, int element_bytes) {
  if (geometry.kernel().volume() > most_taps) return std::nullopt;
  for (int voxels = box_vectors * lanes; voxels >= lanes; voxels /= 2) {
    const Index3 box = box_of(geometry, voxels, lanes);
    // Otherwise each tap along w gets a copy, in which vectors run on through the rows.
    constexpr double most_idle = 1.15;
    const bool has_whole_rows = round_up(box.w, lanes) <= most_idle * box.w;
    CorrelatedTiles tiles{box, tile_of(geometry.axes, box, has_whole_rows, lanes),
                          tile_of({}, box, has_whole_rows, lanes)};
    const StagedShape& shape = tiles.inputs.shape;
    tiles.outputs.shape.row_pitch = shape.row_pitch;
    if (shape.fits() && shape.channel_pitch() * element_bytes <= staged_bytes &&
        tiles.outputs.shape.channel_pitch() * element_bytes * team_outputs <= 4 * staged_bytes) {
      return tiles;
    }
  }
  return std::nullopt;
}

template <class T>
class VectorCorrelator final : public Correlator {
 public:
  static constexpr int floats_in_element = std::is_same_v<T, float> ? 1 : 2;
  static int lanes() { return best_routines().lanes / floats_in_element; }

  VectorCorrelator(Launcher launcher, const Geometry& geometry, CorrelatedTiles tiles)
      : launcher_(std::move(launcher)),
        geometry_(geometry),
        tiles_(std::move(tiles)),
        boxes_(make_boxes(geometry.output(), {1, 1, 1}, tiles_.box, 1)),
        box_count_(league_size(boxes_.slice_count() * geometry.samples)),
        taps_(static_cast<int>(geometry.kernel().volume())),
        rows_(next_share(geometry.out_channels, team_outputs)) {
    const int pitch = tiles_.inputs.shape.channel_pitch();
    channels_ = next_share(
        geometry.in_channels,
        std::max(std::min(team_terms / taps_, staged_bytes / (pitch * int{sizeof(T)})), 1));
    const Phase taps = phases_of(geometry).front();
    for (int channel = 0; channel < channels_; ++channel) {
      for (const Tap& tap : taps)
        offsets_.push_back(channel * pitch + tiles_.inputs.offset_of(tap.offset));
    }
    row_blocks_ = Divider(divide_up(geometry.out_channels, rows_));
    channel_blocks_ = Divider(divide_up(geometry.in_channels, channels_));
    constexpr int wanted_teams = 256;  // whatever the threads, so that no result depends on them
    constexpr int fewest_boxes = 4;    // against which storing a part is cheap
    const int blocks = geometry.groups * row_blocks_.divisor() * channel_blocks_.divisor();
    parts_ = std::min(divide_up(wanted_teams, blocks), divide_up(box_count_, fewest_boxes));
    teams_ = blocks * parts_;
  }

  [[nodiscard]] std::string name() const override { return "simd"; }
  [[nodiscard]] int parts() const override { return parts_; }

  void launch(const TensorRef& outputs, const Loader& inputs, void* sums) const override {
    const Loader at_outputs{outputs, geometry_.output()};
    launcher_(label_, teams_, TeamsOf([&](int team, float* memory) {
                run(share_of(team), at_outputs, inputs, static_cast<T*>(sums),
                    ScratchCursor(memory));
              }));
  }

 private:
  struct Share {
    int part;
    int first_output;  ///< among the channels of all groups
    int first_input;
    int first_term;  ///< in a row of the weight
    int channels;
    int rows;
  };

  [[nodiscard]] Share share_of(int team) const {
    const int channel = channel_blocks_.peel(team) * channels_;
    const int row = row_blocks_.peel(team) * rows_;
    const int group = team % geometry_.groups;
    return {team / geometry_.groups,
            group * geometry_.out_channels + row,
            group * geometry_.in_channels + channel,
            channel * taps_,
            std::min(channels_, geometry_.in_channels - channel),
            std::min(rows_, geometry_.out_channels - row)};
  }

  void run(const Share& share, const Loader& outputs, const Loader& inputs, T* sums,
           ScratchCursor scratch) const {
    CorrelationOf<T> work{.rows = share.rows,
                          .output_pitch = tiles_.outputs.shape.channel_pitch(),
                          .offsets = offsets_.data(),
                          .terms = share.channels * taps_,
                          .total_pitch = share.channels * taps_ + spare_totals};
    work.totals = scratch.take<double>(work.rows * work.total_pitch);
    std::fill_n(work.totals, work.rows * work.total_pitch, 0.0);
    const ScratchCursor for_cover = scratch;
    Index3 covered{};
    const auto first_box = [&](int part) {
      return static_cast<int>(std::int64_t{box_count_} * part / parts_);
    };
    for (int box = first_box(share.part); box < first_box(share.part + 1); ++box) {
      int sample = box;
      const Index3 index = boxes_.peel(sample);
      const Index3 origin{index.d * tiles_.box.d, index.h * tiles_.box.h, index.w * tiles_.box.w};
      const Index3 all = geometry_.output();
      const Index3 cells{std::min(tiles_.box.d, all.d - origin.d),
                         std::min(tiles_.box.h, all.h - origin.h),
                         std::min(tiles_.box.w, all.w - origin.w)};
      if (std::exchange(covered, cells) != cells) cover(work, cells, scratch = for_cover);
      ScratchCursor rest = scratch;
      work.outputs =
          stage(tiles_.outputs, outputs, sample, origin, share.first_output, share.rows, rest);
      work.inputs =
          stage(tiles_.inputs, inputs, sample, origin, share.first_input, share.channels, rest);
      if constexpr (std::is_same_v<T, float>) {
        routines_.correlate(work);
      } else {
        routines_.correlate_doubles(work);
      }
    }
    const std::int64_t columns = geometry_.in_channels * taps_;
    const std::int64_t first_row =
        std::int64_t{share.part} * geometry_.groups * geometry_.out_channels + share.first_output;
    for (int row = 0; row < work.rows; ++row) {
      const double* const totals = work.totals + row * work.total_pitch;
      std::transform(totals, totals + work.terms,
                     sums + (first_row + row) * columns + share.first_term,
                     [](double total) { return static_cast<T>(total); });
    }
  }

  /// Lists the vectors that hold these cells. Other lanes are masked, as they may hold NaN.
  void cover(CorrelationOf<T>& work, Index3 cells, ScratchCursor& scratch) const {
    const int width = lanes();
    const int pitch = tiles_.inputs.shape.row_pitch;
    const int most = cells.d * cells.h * divide_up(cells.w, width);
    auto* const whole = scratch.take<VectorPlace>(most);
    auto* const masked = scratch.take<VectorPlace>(most);
    T* const masks = scratch.take<T>((most + 1) * width);
    work.whole_count = work.masked_count = 0;
    for (int plane = 0; plane < cells.d; ++plane) {
      for (int at = 0; at < cells.h * pitch;) {
        T* const mask = masks + work.masked_count * width;
        for (int lane = 0; lane < width; ++lane)
          mask[lane] = (at + lane) % pitch < cells.w && at + lane < cells.h * pitch ? 1 : 0;
        const bool is_whole = std::count(mask, mask + width, 1) == width;
        (is_whole ? whole[work.whole_count++] : masked[work.masked_count++]) =
            VectorPlace{plane * tiles_.outputs.shape.plane_pitch() + at,
                        plane * tiles_.inputs.shape.plane_pitch() + at};
        at += width;
        if (at % pitch >= cells.w) at = round_up(at, pitch);
      }
    }
    work.whole = whole;
    work.masked = masked;
    work.masks = masks;
  }

  const T* stage(const StagedTile& tile, const Loader& source, int sample, Index3 origin,
                 int first_channel, int channels, ScratchCursor& scratch) const {
    Staging staging = tile.locate(source, origin, channels * floats_in_element, scratch);
    aim(staging, source, sample, first_channel, channels);
    std::is_same_v<T, float> ? routines_.stage(staging) : stage_doubles(staging);
    return reinterpret_cast<const T*>(staging.target);
  }

  const Routines& routines_ = best_routines();
  Launcher launcher_;
  Geometry geometry_;
  CorrelatedTiles tiles_;
  Boxes boxes_;
  int box_count_;  ///< of all samples
  int taps_;
  int rows_;  ///< of a team, as are the channels
  int channels_ = 0;
  Divider row_blocks_;
  Divider channel_blocks_;
  int parts_ = 0;
  int teams_ = 0;
  std::vector<int> offsets_;
  std::string label_ = "voxfuse::correlate";
};

template <class T>
std::unique_ptr<const Correlator> correlator_in(const Launcher& launcher,
                                                const Geometry& geometry) {
  std::optional<CorrelatedTiles> tiles =
      tiles_for(geometry, VectorCorrelator<T>::lanes(), sizeof(T));
  if (!tiles) return nullptr;
  return std::make_unique<VectorCorrelator<T>>(launcher, geometry, std::move(*tiles));
}

}  // namespace

std::unique_ptr<const Correlator> vector_correlator(const Launcher& launcher,
                                                    const CorrelationProblem& problem) {
  return problem.arithmetic == ElementType::float64
             ? correlator_in<double>(launcher, problem.geometry)
             : correlator_in<float>(launcher, problem.geometry);
}

}  // namespace voxfuse::detail::host
