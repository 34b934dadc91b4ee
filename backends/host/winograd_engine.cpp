// Winograd's minimal filtering along d and h, with a direct sum along w. One team transforms the
// input of a box once, then computes and finishes some blocks of channels. Its scratch:
//
//   mass      see winograd/rule.hpp
//   inputs    [point][in channel][run along w][tile][column]
//   products  [out channel][point][column]     of one slice
//
// A box that the rule does not admit goes to the direct method, with all the team's blocks at once.
#include <algorithm>
#include <memory>
#include <utility>

#include "common/text.hpp"
#include "host/costs.hpp"
#include "host/direct_method.hpp"
#include "host/league.hpp"
#include "host/passes.hpp"
#include "host/winograd_weights.hpp"

namespace voxfuse::detail::host {
namespace {

class WinogradEngine final : public HostPackedEngine {
 public:
  WinogradEngine(Launcher launcher, const Geometry& geometry, const WinogradTiling& tiling)
      : launcher_(std::move(launcher)),
        geometry_(geometry),
        tiling_(tiling),
        direct_(geometry, routines_, tiling.direct),
        group_teams_(divide_up(tiling.channels.per_group(), tiling.team_blocks)),
        league_(geometry, tiling.box, geometry.groups * group_teams_),
        slice_room_(tiling.box, tiling.channels.size, routines_.lanes),
        room_(tiling.tile.shape, tiling.tiles(), product_count(tiling.d, tiling.h),
              routines_.lanes),
        point_pitch_(static_cast<int>(room_.point_pitch(geometry.in_channels))) {
    const auto offsets = tap_offsets(phases_of(geometry));
    for (int channel = 0; channel < geometry.in_channels; ++channel) {
      for (const int offset : offsets[2]) {
        const auto [run, column] = tiling.tile.w.find(offset);
        term_offsets_.push_back(channel * room_.channel_pitch + run * room_.run_pitch + column);
      }
    }
    const StagedTile& tile = tiling.tile;
    for (const int offset : offsets[2]) {
      const auto [run, column] = tile.w.find(offset);
      tap_offsets_.push_back(run * tile.shape.run_pitch() + column);
    }
    transform_.d = tiling.d;
    transform_.h = tiling.h;
    for (int i = 0; i < tiling.d.points; ++i) {
      transform_.plane_offsets[i] = tile.d.index_of(offsets[0][0] + i) * tile.shape.plane_pitch();
    }
    for (int i = 0; i < tiling.h.points; ++i) {
      transform_.row_offsets[i] = tile.h.index_of(offsets[1][0] + i) * tile.shape.row_pitch;
    }
    transform_.staged_plane_pitch = tile.shape.plane_pitch();
    transform_.planes = tile.d.cells;
    transform_.columns = room_.plane_pitch;
    transform_.point_pitch = point_pitch_;
  }

  [[nodiscard]] std::string describe_tile() const override {
    const Index3 box = tiling_.box;
    return text(tiling_.team_blocks, " x ", tiling_.channels.size, " channels x (", box.d, ", ",
                box.h, ", ", box.w, ") voxels, ", routines_.lanes, " lanes, ", tiling_.d.outputs,
                " x ", tiling_.h.outputs, " outputs from ", tiling_.d.points, " x ",
                tiling_.h.points, " points, ",
                (tiling_.floats + slice_room_.floats()) * sizeof(float), " bytes of scratch");
  }

  [[nodiscard]] double seconds() const override {
    // With fewer terms, the rule hardly admits a box even of noise.
    constexpr int fewest_terms = 80;
    const bool is_in_vain = geometry_.kernel().volume() * geometry_.in_channels < fewest_terms;
    return (tiling_.cycles + (is_in_vain ? tiling_.direct.cycles : 0)) / cycles_per_second;
  }

  [[nodiscard]] bool applies_prologue() const override { return true; }
  [[nodiscard]] bool runs_rare_steps() const override { return true; }

  [[nodiscard]] SliceLayout slices() const override {
    return layout_of(league_.boxes(), tiling_.channels.count());
  }

  [[nodiscard]] WeightFormat format() const override {
    return {tiling_.d.points, tiling_.h.points, tiling_.channels.size, tiling_.team_blocks};
  }
  [[nodiscard]] std::vector<std::byte> pack_on_host(
      std::span<const double> weights) const override {
    const winograd::Survey survey = winograd::survey(geometry_, weights, points_of(tiling_.d),
                                                     points_of(tiling_.h), winograd_chain);
    std::vector<std::byte> packed;
    append_table(packed, std::vector{survey.rule});
    append_table(packed, survey.channel_scales);
    const std::size_t direct_start = packed.size();
    const std::size_t transformed_start = direct_start + direct_.weight_count() * sizeof(float);
    packed.resize(transformed_start +
                  sizeof(float) * row_weights() * geometry_.groups * geometry_.out_channels);
    for (int block = 0; block < direct_.tiling().channels.count(); ++block)
      direct_.pack<float>(block, weights.data(), packed.data() + direct_start);
    pack_transformed(geometry_, routines_, tiling_, weights, packed.data() + transformed_start);
    return packed;
  }

  void launch(PackedAt packed, const Loader& input, const Program& program) const override {
    TableCursor cursor(packed.weights);
    const Tables tables{.rule = cursor.take<winograd::Rule>(1),
                        .channel_scales = cursor.take<float>(std::size_t{1} * geometry_.groups *
                                                             geometry_.in_channels),
                        .weights = cursor.take<float>(0)};
    launcher_(label_, league_.size(), TeamsOf([&](int team, float* scratch) {
                run_team(team, ScratchCursor(scratch), tables, input, program);
              }));
  }

 private:
  struct Tables {
    const winograd::Rule* rule;
    const float* channel_scales;
    const float* weights;  ///< the direct method's, and then the transformed ones
  };

  struct BlockRange {
    int first;
    int count;
  };

  [[nodiscard]] std::int64_t row_weights() const {
    return room_.points * std::ssize(term_offsets_);
  }

  void run_team(int team, ScratchCursor scratch, const Tables& tables, const Loader& input,
                const Program& program) const {
    const auto [sample, box, share] = league_.place_of(team);
    const int group = share / group_teams_;
    VectorSlice slice = slice_in(league_.boxes(), box, sample, slice_room_, scratch);
    const int per_group = tiling_.channels.per_group();
    const int first = share % group_teams_ * tiling_.team_blocks;
    const BlockRange blocks{group * per_group + first,
                            std::min(tiling_.team_blocks, per_group - first)};
    const int done = run_filtered(team, blocks, slice, tables, input, program, scratch);
    if (done == blocks.count) return;

    VectorSlice all = slice;
    tiling_.direct.channels.assign(share, all);
    all.values = scratch.take<float>(std::int64_t{all.channels} * all.pitch);
    const PhaseSums of_all = direct_.compute(input, tables.weights, program, all, nullptr, scratch);
    for (int i = done; i < blocks.count; ++i) {
      tiling_.channels.assign(blocks.first + i, slice);
      const int before = slice.first_channel - all.first_channel;
      slice.values = all.values + before * all.pitch;
      PhaseSums sums = of_all;
      if (sums.values) sums.values += before * sums.pitch;
      routines_.finish(program, slice, {.sums = sums});
    }
  }

  /// Returns how many of the blocks it has finished.
  int run_filtered(int team, BlockRange blocks, VectorSlice slice, const Tables& tables,
                   const Loader& input, const Program& program, ScratchCursor scratch) const {
    auto* const inputs = scratch.take<float>(std::int64_t{room_.points} * point_pitch_);
    const int group = blocks.first / tiling_.channels.per_group();
    if (!transform_inputs(input, tables, slice, group, inputs, scratch)) return 0;
    const Cover cover(scratch, cells_of(slice.extents, tile_extents()), room_.plane_pitch,
                      tiling_.tile.shape.row_pitch, routines_.lanes);
    for (int i = 0; i < blocks.count; ++i) {
      tiling_.channels.assign(blocks.first + i, slice);
      Prefetcher prefetcher;
      prefetch_share(input, (team + 1) % league_.size(), i, blocks.count, prefetcher);
      prefetch_tail(program, slice, 0, slice.channels, prefetcher);
      prefetcher.spread_over(static_cast<double>(row_weights()) * slice.channels * cover.vectors);
      if (!convolve(inputs, tables.weights + direct_.weight_count(), cover, slice, prefetcher,
                    scratch))
        return i;
      routines_.finish(program, slice, {});
    }
    return blocks.count;
  }

  /// One of `parts` shares of a team's input: of its channels, unless they share their lines.
  void prefetch_share(const Loader& input, int team, int part, int parts,
                      Prefetcher& prefetcher) const {
    const auto [sample, box, share] = league_.place_of(team);
    const int channels = geometry_.in_channels;
    const auto end_of = [&](int done) {
      return has_channels_last(input.tensor) ? done / parts * channels : channels * done / parts;
    };
    tiling_.tile.prefetch(input, sample, cells_of(league_.boxes().first_cell(box), tile_extents()),
                          share / group_teams_ * channels + end_of(part),
                          end_of(part + 1) - end_of(part), prefetcher);
  }

  [[nodiscard]] Index3 tile_extents() const { return {tiling_.d.outputs, tiling_.h.outputs, 1}; }

  /// Returns whether the rule admits the box.
  bool transform_inputs(const Loader& input, const Tables& tables, const VectorSlice& slice,
                        int group, float* target, ScratchCursor scratch) const {
    const int channels = geometry_.in_channels;
    Staging staging = tiling_.tile.locate(input, cells_of(slice.origin, tile_extents()),
                                          tiling_.stage_channels, scratch);
    const StagedMass mass{scratch.take<float>(staging.channel_pitch),
                          scratch.take<float>(staging.channel_pitch)};
    InputTransform transform = transform_;
    for (int first = 0; first < channels; first += tiling_.stage_channels) {
      aim(staging, input, slice.sample, group * channels + first,
          std::min(tiling_.stage_channels, channels - first));
      routines_.stage(staging);
      routines_.weigh(staging, tables.channel_scales + (group * channels + first), first > 0, mass);
      for (int channel = 0; channel < staging.channels; ++channel) {
        for (int run = 0; run < staging.run_count; ++run) {
          transform.staged = staging.target + (channel * staging.channel_pitch +
                                               run * tiling_.tile.shape.run_pitch());
          transform.target =
              target + ((first + channel) * room_.channel_pitch + run * room_.run_pitch);
          routines_.transform_input(transform);
        }
      }
    }
    return routines_.admits({*tables.rule, transform_, staging.row_pitch, tap_offsets_.data(),
                             static_cast<int>(tap_offsets_.size()), mass},
                            slice.extents);
  }

  bool convolve(const float* inputs, const float* weights, const Cover& cover,
                const VectorSlice& slice, Prefetcher& prefetcher, ScratchCursor scratch) const {
    const auto channel_pitch = static_cast<int>(room_.product_channel_pitch());
    auto* const products = scratch.take<float>(std::int64_t{slice.channels} * channel_pitch);
    const auto terms = static_cast<int>(term_offsets_.size());
    weights += slice.first_channel * row_weights();
    for (int point = 0; point < room_.points; ++point) {
      routines_.multiply({.inputs = inputs + point * point_pitch_,
                          .starts = cover.starts,
                          .vectors = cover.vectors,
                          .offsets = term_offsets_.data(),
                          .terms = terms,
                          .chain = winograd_chain,
                          .weights = weights + std::int64_t{point} * slice.channels * terms,
                          .rows = slice.channels,
                          .sums = products + point * room_.product_pitch,
                          .pitch = channel_pitch,
                          .adds = false},
                         prefetcher);
    }
    return routines_.transform_output(
        {tiling_.d, tiling_.h, products, room_.product_pitch, channel_pitch, cover.row_starts},
        slice);
  }

  const Routines& routines_ = best_routines();
  Launcher launcher_;
  Geometry geometry_;
  WinogradTiling tiling_;
  DirectMethod direct_;
  int group_teams_;
  League league_;
  SliceRoom slice_room_;
  WinogradRoom room_;
  int point_pitch_;
  std::vector<int> term_offsets_;
  std::vector<int> tap_offsets_;  ///< along w, in a staged channel
  InputTransform transform_{};    ///< all but its addresses
  std::string label_ = "voxfuse::convolve[winograd]";
};

}  // namespace

Offer offer_winograd(const Launcher& launcher, const Problem& problem) {
  if (std::string reason = winograd_refusal(problem); !reason.empty()) return {.refusal = reason};
  const std::optional<WinogradTiling> tiling = choose_winograd(problem, best_routines());
  if (!tiling) return {.refusal = "no such tile fits team scratch, or its weights exceed 256 MB"};
  return {.engine = std::make_unique<WinogradEngine>(launcher, problem.geometry, *tiling)};
}

}  // namespace voxfuse::detail::host
