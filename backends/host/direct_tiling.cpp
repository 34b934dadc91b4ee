#include "host/direct_tiling.hpp"

#include <algorithm>
#include <numeric>

#include "host/costs.hpp"

namespace voxfuse::detail::host {
namespace {

class DirectSearch {
 public:
  DirectSearch(const Problem& problem, const Routines& routines)
      : problem_(problem),
        geometry_(problem.geometry),
        routines_(routines),
        width_(problem.type == ElementType::float64 ? 2 : 1),
        lanes_(routines.lanes / width_) {
    const std::vector<Phase> phases = phases_of(geometry_);
    offsets_ = tap_offsets(phases);
    for (const Phase& phase : phases) {
      taps_ += static_cast<double>(phase.size());
      most_taps_ = std::max(most_taps_, static_cast<int>(phase.size()));
    }
  }

  /// Tries all boxes with these numbers of cells along each axis.
  std::optional<DirectTiling> best(const std::array<std::vector<int>, 3>& sizes,
                                   const std::vector<ChannelBlocks>& channels) {
    const Index3 step = geometry_.input_step();
    std::vector<StagedAxis> along_h;
    std::vector<StagedAxis> along_w;
    for (const int size : sizes[1]) along_h.emplace_back(offsets_[1], step.h, size);
    for (const int size : sizes[2]) {
      for (const bool shares : {true, false})
        along_w.emplace_back(offsets_[2], step.w, size, shares);
    }
    for (const int size : sizes[0]) {
      const StagedAxis d(offsets_[0], step.d, size);
      for (const StagedAxis& h : along_h) {
        for (const StagedAxis& w : along_w) {
          for (const int row_unit : {lanes_, 1}) {
            for (const ChannelBlocks& blocks : channels) consider(d, h, w, row_unit, blocks);
          }
        }
      }
    }
    return best_;
  }

 private:
  [[nodiscard]] int stage_channels(const ChannelBlocks& blocks) const {
    const int channels = geometry_.in_channels;
    const int fewest = has_channels_last(problem_.input) && width_ == 1 ? lanes_ : 1;
    if (channels < fewest) return channels * std::min(fewest / channels, blocks.whole_groups());
    const int chained = next_share(channels, std::max(direct_chain / most_taps_, 1));
    return std::min(round_up(chained, fewest), channels);
  }

  [[nodiscard]] bool can_slide(int stage_channels) const {
    const AxisGeometry& h = geometry_.axes[1];
    return width_ == 1 && geometry_.out_channels == 1 && geometry_.phase_counts().volume() == 1 &&
           h.stride == 1 && h.dilation == 1 && (h.kernel == 3 || h.kernel == 5 || h.kernel == 7) &&
           stage_channels >= geometry_.in_channels;
  }

  void consider(const StagedAxis& d, const StagedAxis& h, const StagedAxis& w, int row_unit,
                const ChannelBlocks& blocks) {
    const int lanes = lanes_;
    const StagedShape shape(d, h, w, row_unit);
    const Index3 cells{d.cells, h.cells, w.cells};
    const Index3 phases = geometry_.phase_counts();
    const auto phase_count = static_cast<double>(phases.volume());
    if (!shape.fits() ||
        phase_count * static_cast<double>(cells.volume()) * blocks.size > scratch_floats) {
      return;
    }
    const Index3 output = geometry_.output();
    const Index3 box{std::min(cells.d * phases.d, output.d), std::min(cells.h * phases.h, output.h),
                     std::min(cells.w * phases.w, output.w)};
    const int staged = stage_channels(blocks);
    const std::int64_t vectors = Cover::bound(cells, shape.row_pitch, lanes);
    const std::int64_t sums =
        phases.volume() * blocks.size * odd_lines(vectors * lanes) + line_floats;
    const std::int64_t floats = shape.floats(staged) + Cover::floats(cells, lanes) + sums;
    const SliceRoom room(box, blocks.size, lanes);
    const std::int64_t slice = width_ == 1 ? room.floats() : doubles_in_slice(box, blocks.size);
    if (width_ * (floats + slice) > scratch_floats) return;

    const int groups = blocks.whole_groups();
    const int rows = blocks.size / groups;
    const double terms = taps_ * geometry_.in_channels;
    const auto slice_vectors = static_cast<double>(room.pitch) / lanes;
    const bool slides = can_slide(staged) && cells.h >= fewest_sliding_rows;
    if (!problem_.admits({blocks.size, slides ? 1 : 0})) return;
    const bool in_place =
        slides || (width_ == 1 && phase_count == 1 &&
                   vectors == std::int64_t{cells.d} * cells.h * divide_up(cells.w, lanes));
    const bool whole_rows = box.w == output.w;
    const int chain = std::clamp(static_cast<int>(staged * taps_ / phase_count), 1, direct_chain);
    const double products =
        slides ? 0.6 * terms * slice_vectors * round_up(cells.h, fewest_sliding_rows) / cells.h
               : phase_count * product_cycles(routines_, rows, vectors, terms / phase_count, chain);
    // Transposing takes as long for a few channels as for a vector of them.
    const auto with_idle_lanes = [&](int channels) {
      return has_channels_last(problem_.input) ? round_up(channels, lanes) : channels;
    };
    const double staging = staging_cycles(shape, lanes, whole_rows) * geometry_.in_channels *
                           with_idle_lanes(staged) / staged;
    const double finishing = finishing_cycles(box, lanes, whole_rows) +
                             (in_place ? 0 : 3 * slice_vectors + 3.0 * box.d * box.h);
    const double misaligned = shape.row_pitch % lanes == 0 ? 1 : 1.01;
    const double team =
        groups * (products * misaligned + staging) + with_idle_lanes(blocks.size) * finishing;
    const double teams = static_cast<double>(cells_of(output, box).volume()) * blocks.count() *
                         std::max(geometry_.samples, 1);
    const auto touched =
        static_cast<double>(shape.floats(staged) + room.value_floats + (in_place ? 0 : sums));
    const double cycles = pass_cycles(team, teams, width_ * touched + cached_floats / 2);
    if (!best_ || cycles < best_->cycles) {
      best_ = DirectTiling{{d, h, w, shape}, box, blocks, staged, slides, floats, cycles};
    }
  }

  const Problem& problem_;
  const Geometry& geometry_;
  const Routines& routines_;
  int width_;  ///< of an element, in floats
  int lanes_;
  std::array<std::vector<int>, 3> offsets_;
  double taps_ = 0;  ///< of all phases
  int most_taps_ = 1;
  std::optional<DirectTiling> best_;
};

}  // namespace

std::array<std::vector<int>, 3> tap_offsets(const std::vector<Phase>& phases) {
  std::array<std::vector<int>, 3> offsets;
  for (const Phase& phase : phases) {
    for (const Tap& tap : phase) {
      offsets[0].push_back(tap.offset.d);
      offsets[1].push_back(tap.offset.h);
      offsets[2].push_back(tap.offset.w);
    }
  }
  for (std::vector<int>& axis : offsets) {
    if (axis.empty()) axis.push_back(0);  // cropping can leave only phases without taps
    std::ranges::sort(axis);
    axis.erase(std::unique(axis.begin(), axis.end()), axis.end());
  }
  return offsets;
}

std::optional<DirectTiling> choose_direct(const Problem& problem, const Routines& routines) {
  constexpr Index3 most{16, 64, 512};
  constexpr int most_channels = 128;
  const Index3 phases = problem.geometry.phase_counts();
  const Index3 cells = cells_of(problem.geometry.output(), phases);
  if (phases.volume() > scratch_floats / line_floats) return std::nullopt;
  const auto sizes_along = [&](int Index3::*axis, int vector) {
    const int window = problem.demands.window.*axis;
    const int unit = std::min(window / std::gcd(window, phases.*axis), cells.*axis);
    const std::int64_t both = std::lcm<std::int64_t>(unit, vector);
    return even_sizes(cells.*axis, static_cast<int>(std::min<std::int64_t>(both, cells.*axis)),
                      most.*axis);
  };
  return DirectSearch(problem, routines)
      .best({sizes_along(&Index3::d, 1), sizes_along(&Index3::h, 1),
             problem.demands.whole_rows ? std::vector{cells.w}
                                        : sizes_along(&Index3::w, line_floats)},
            channel_choices(problem, routines.tile_rows, most_channels));
}

std::optional<DirectTiling> choose_direct(const Problem& problem, const Routines& routines,
                                          Index3 box, const ChannelBlocks& channels) {
  Problem free = problem;
  free.format.reset();
  return DirectSearch(free, routines).best({{{box.d}, {box.h}, {box.w}}}, {channels});
}

}  // namespace voxfuse::detail::host
