#include "host/winograd_tiling.hpp"

#include <algorithm>
#include <numeric>

#include "host/costs.hpp"

namespace voxfuse::detail::host {
namespace {

constexpr double most_weight_bytes = 256e6;
/// Channels that are staged together, so that they add to the box's mass in one pass over it.
constexpr int weighed_channels = 4;

std::vector<Filtering> filters_for(const AxisGeometry& axis) {
  if (axis.stride != 1 || (axis.dilation != 1 && axis.kernel != 1)) return {};
  if (axis.kernel == 1) return {{1, 1}};
  if (axis.kernel == 3) return {{6, 4}, {4, 2}};
  if (axis.kernel == 5) return {{6, 2}};
  return {};
}

class WinogradSearch {
 public:
  WinogradSearch(const Problem& problem, const Routines& routines)
      : problem_(problem),
        geometry_(problem.geometry),
        routines_(routines),
        offsets_(tap_offsets(phases_of(geometry_))),
        channels_(channel_choices(problem, routines.tile_rows, 48)) {
    std::erase_if(channels_, [](const ChannelBlocks& blocks) { return blocks.whole_groups() > 1; });
    const int width = geometry_.output().w;
    const std::int64_t unit = std::lcm<std::int64_t>(problem.demands.window.w, line_floats);
    const bool is_whole = problem.demands.whole_rows || unit >= width;
    for (const int size :
         is_whole ? std::vector{width} : even_sizes(width, static_cast<int>(unit), 256)) {
      for (const bool shares : {true, false}) {
        along_w_.emplace_back(offsets_[2], geometry_.input_step().w, size, shares);
      }
    }
  }

  void try_filters(Filtering d, Filtering h) {
    if (weight_floats(d, h) * geometry_.groups * sizeof(float) > most_weight_bytes) return;
    const std::vector<StagedAxis> along_h = choices_along(1, h, problem_.demands.window.h, 16);
    for (const StagedAxis& planes : choices_along(0, d, problem_.demands.window.d, 4)) {
      for (const StagedAxis& rows : along_h) {
        for (const StagedAxis& columns : along_w_) {
          for (const int row_unit : {routines_.lanes, 1}) {
            for (const ChannelBlocks& blocks : channels_) {
              consider(d, h, planes, rows, columns, row_unit, blocks);
            }
          }
        }
      }
    }
  }

  [[nodiscard]] const std::optional<WinogradTiling>& best() const { return best_; }

 private:
  /// Of one group.
  [[nodiscard]] double weight_floats(Filtering d, Filtering h) const {
    return 1.0 * product_count(d, h) * geometry_.kernel().w * geometry_.in_channels *
           geometry_.out_channels;
  }

  /// A tile's points are staged like the taps of a kernel whose stride is the tile's outputs.
  [[nodiscard]] std::vector<StagedAxis> choices_along(int axis, Filtering filter, int window,
                                                      int most) const {
    std::vector<int> points(filter.points);
    std::iota(points.begin(), points.end(), offsets_[axis].front());
    const int tiles = divide_up(geometry_.axes[axis].output, filter.outputs);
    const int unit = std::min(window / std::gcd(window, filter.outputs), tiles);
    std::vector<StagedAxis> choices;
    for (const int size : even_sizes(tiles, unit, most)) {
      // Repeating the last position that an output needs keeps cut tiles as smooth as the input.
      choices.emplace_back(points, filter.outputs, size).last =
          geometry_.axes[axis].output - 1 + offsets_[axis].back();
    }
    return choices;
  }

  void consider(Filtering along_d, Filtering along_h, const StagedAxis& d, const StagedAxis& h,
                const StagedAxis& w, int row_unit, const ChannelBlocks& blocks) {
    const int lanes = routines_.lanes;
    const StagedShape shape(d, h, w, row_unit);
    if (!shape.fits()) return;
    const int points = product_count(along_d, along_h);
    const int inputs = geometry_.in_channels;
    const Index3 tiles{d.cells, h.cells, w.cells};
    const Index3 output = geometry_.output();
    const Index3 box{std::min(tiles.d * along_d.outputs, output.d),
                     std::min(tiles.h * along_h.outputs, output.h), tiles.w};
    const int staged =
        std::min(has_channels_last(problem_.input) ? lanes : weighed_channels, inputs);
    const WinogradRoom room(shape, tiles, points, lanes);
    const SliceRoom slice_room(box, blocks.size, lanes);
    // Staging is over before the products, so it needs no room in the cache beside them.
    const std::int64_t multiplied = Cover::floats(tiles, lanes) +
                                    points * room.point_pitch(inputs) +
                                    blocks.size * room.product_channel_pitch();
    const std::int64_t floats = multiplied + shape.floats(staged + 2);  // and the mass
    if (floats + slice_room.floats() > scratch_floats) return;

    const bool whole_rows = box.w == output.w;
    const double transforming = points * (4.0 * shape.runs * room.run_pitch / lanes);
    const double preparing =
        inputs * (staging_cycles(shape, lanes, whole_rows) + transforming + 60);
    const double terms = 1.0 * inputs * geometry_.kernel().w;
    const double collecting = (3.5 * points + 20) * tiles.d * tiles.h * divide_up(tiles.w, lanes);
    const bool reloads_weights = weight_floats(along_d, along_h) > cached_floats / 2;
    const double block =
        points * (product_cycles(routines_, blocks.size, room.product_pitch / lanes, terms,
                                 winograd_chain) +
                  (reloads_weights ? 0.15 * blocks.size * terms : 0) + 40) +
        blocks.size * (collecting + finishing_cycles(box, lanes, whole_rows));
    const double boxes = static_cast<double>(cells_of(output, box).volume()) * geometry_.groups *
                         std::max(geometry_.samples, 1);
    const double share = 1.0 * geometry_.out_channels / blocks.size / blocks.per_group();
    for (int team_blocks = blocks.per_group(); team_blocks >= 1; team_blocks /= 2) {
      if (!problem_.admits({along_d.points, along_h.points, blocks.size, team_blocks})) continue;
      const double cycles =
          pass_cycles(preparing + team_blocks * block * share,
                      boxes * divide_up(blocks.per_group(), team_blocks),
                      static_cast<double>(multiplied + shape.floats(1) + slice_room.value_floats));
      if (best_ && cycles >= best_->cycles) continue;
      const ChannelBlocks of_team{blocks.groups, blocks.group_channels,
                                  std::min(team_blocks * blocks.size, blocks.group_channels)};
      const std::optional<DirectTiling> direct = choose_direct(problem_, routines_, box, of_team);
      if (!direct ||
          slice_room.floats() + of_team.size * slice_room.pitch + direct->floats > scratch_floats)
        continue;
      best_ = WinogradTiling{along_d,     along_h, {d, h, w, shape}, box,    blocks,
                             team_blocks, staged,  floats,           cycles, *direct};
    }
  }

  const Problem& problem_;
  const Geometry& geometry_;
  const Routines& routines_;
  std::array<std::vector<int>, 3> offsets_;
  std::vector<ChannelBlocks> channels_;
  std::vector<StagedAxis> along_w_;
  std::optional<WinogradTiling> best_;
};

}  // namespace

WinogradRoom::WinogradRoom(const StagedShape& shape, Index3 tiles, int points, int lanes)
    : plane_pitch(round_up((tiles.h - 1) * shape.row_pitch + shape.run_length, lanes)),
      run_pitch(tiles.d * plane_pitch),
      channel_pitch(shape.runs * run_pitch),
      product_pitch(static_cast<int>(Cover::bound(tiles, shape.row_pitch, lanes)) * lanes),
      points(points) {}

std::string winograd_refusal(const Problem& problem) {
  const Geometry& geometry = problem.geometry;
  if (problem.type != ElementType::float32) return "it has no float64 arithmetic";
  if (filters_for(geometry.axes[0]).empty() || filters_for(geometry.axes[1]).empty() ||
      geometry.kernel().d * geometry.kernel().h == 1) {
    return "it needs 3 or 5 taps along d or h, and 1, 3 or 5 along both, with no stride or "
           "dilation";
  }
  if (problem.precedes_softmax) return "a softmax would magnify its rounding errors";
  if (geometry.output_step().w > 1) return "it takes no phases";
  return {};
}

std::optional<WinogradTiling> choose_winograd(const Problem& problem, const Routines& routines) {
  WinogradSearch search(problem, routines);
  for (const Filtering d : filters_for(problem.geometry.axes[0])) {
    for (const Filtering h : filters_for(problem.geometry.axes[1])) search.try_filters(d, h);
  }
  return search.best();
}

}  // namespace voxfuse::detail::host
