// Winograd's minimal filtering along d and h, with a direct sum along w. One team transforms the
// input of a box once, then computes and finishes some blocks of channels. Its scratch:
//
//   inputs    [point][in channel][run along w][tile][column]
//   products  [out channel][point][column]     of one block
//
// A block that fails the check of its accuracy is computed again by the direct method.
#include <algorithm>
#include <memory>
#include <utility>

#include "host/costs.hpp"
#include "host/direct_method.hpp"
#include "host/engines.hpp"
#include "host/league.hpp"
#include "host/winograd_weights.hpp"
#include "text.hpp"
#include "weight_norms.hpp"

namespace voxfuse::detail::host {
namespace {

class WinogradEngine final : public Engine {
 public:
  WinogradEngine(Launcher launcher, const Geometry& geometry, const WinogradTiling& tiling)
      : launcher_(std::move(launcher)),
        geometry_(geometry),
        tiling_(tiling),
        direct_(geometry, routines_, tiling.direct),
        group_teams_(divide_up(tiling.channels.per_group(), tiling.team_blocks)),
        league_(geometry, tiling.box, geometry.groups * group_teams_),
        block_room_(tiling.box, tiling.channels.size, routines_.lanes),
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
                (tiling_.floats + block_room_.floats()) * sizeof(float), " bytes of scratch");
  }

  [[nodiscard]] double seconds() const override { return tiling_.cycles / cycles_per_second; }

  [[nodiscard]] bool applies_prologue() const override { return true; }
  [[nodiscard]] bool runs_rare_steps() const override { return true; }

  [[nodiscard]] SliceLayout slices() const override {
    return layout_of(league_.boxes(), tiling_.channels.count());
  }

  /// The direct method's weights, the transformed ones, and each channel's loudness.
  [[nodiscard]] std::vector<std::byte> pack(std::span<const double> weights) const override {
    const std::size_t direct_bytes = direct_.weight_count() * sizeof(float);
    std::vector<std::byte> packed(direct_bytes + sizeof(float) * row_weights() * geometry_.groups *
                                                     geometry_.out_channels);
    direct_.pack(weights, packed.data());
    pack_transformed(geometry_, routines_, tiling_, weights, packed.data() + direct_bytes);
    const std::vector<double> norms = weight_norms(geometry_, weights);
    const double largest = std::ranges::max(norms);
    std::vector<float> loudness;
    loudness.reserve(norms.size());
    for (const double norm : norms) {
      const double ratio = norm > 0 ? std::min(largest / norm, 1e15) : 1;
      loudness.push_back(static_cast<float>(ratio * ratio));
    }
    append_table(packed, loudness);
    return packed;
  }

  void launch(const std::byte* packed, const Loader& input, const Program& program) const override {
    launcher_(label_, league_.size(), TeamsOf([&](int team, float* scratch) {
                run_team(team, ScratchCursor(scratch), TableCursor(packed).take<float>(0), input,
                         program);
              }));
  }

 private:
  [[nodiscard]] std::int64_t row_weights() const {
    return room_.points * std::ssize(term_offsets_);
  }

  void run_team(int team, ScratchCursor scratch, const float* weights, const Loader& input,
                const Program& program) const {
    const auto [sample, box, share] = league_.place_of(team);
    const int group = share / group_teams_;
    Block block = block_in(league_.boxes(), box, sample, block_room_, scratch);
    auto* const inputs = scratch.take<float>(std::int64_t{room_.points} * point_pitch_);
    transform_inputs(input, block, group, inputs, scratch);

    const Cover cover(scratch, cells_of(block.extents, tile_extents()), room_.plane_pitch,
                      tiling_.tile.shape.row_pitch, routines_.lanes);
    const int per_group = tiling_.channels.per_group();
    const int first = share % group_teams_ * tiling_.team_blocks;
    const int count = std::min(tiling_.team_blocks, per_group - first);
    for (int i = 0; i < count; ++i) {
      tiling_.channels.assign(group * per_group + first + i, block);
      Prefetcher prefetcher;
      prefetch_share(input, (team + 1) % league_.size(), i, count, prefetcher);
      prefetch_tail(program, block, 0, block.channels, prefetcher);
      prefetcher.spread_over(static_cast<double>(row_weights()) * block.channels * cover.vectors);
      if (convolve(inputs, weights + direct_.weight_count(), cover, block, prefetcher, scratch)) {
        routines_.finish(program, block, {});
      } else {
        direct_.run(input, weights, program, block, nullptr, scratch);
      }
    }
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

  void transform_inputs(const Loader& input, const Block& block, int group, float* target,
                        ScratchCursor scratch) const {
    const int channels = geometry_.in_channels;
    Staging staging = tiling_.tile.locate(input, cells_of(block.origin, tile_extents()),
                                          tiling_.stage_channels, scratch);

    InputTransform transform = transform_;
    for (int first = 0; first < channels; first += tiling_.stage_channels) {
      aim(staging, input, block.sample, group * channels + first,
          std::min(tiling_.stage_channels, channels - first));
      routines_.stage(staging);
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
  }

  bool convolve(const float* inputs, const float* weights, const Cover& cover, const Block& block,
                Prefetcher& prefetcher, ScratchCursor scratch) const {
    const auto channel_pitch = static_cast<int>(room_.product_channel_pitch());
    auto* const products = scratch.take<float>(std::int64_t{block.channels} * channel_pitch);
    const auto terms = static_cast<int>(term_offsets_.size());
    const float* const loudness =
        weights + row_weights() * geometry_.groups * geometry_.out_channels;
    weights += block.first_channel * row_weights();
    for (int point = 0; point < room_.points; ++point) {
      routines_.multiply({.inputs = inputs + point * point_pitch_,
                          .starts = cover.starts,
                          .vectors = cover.vectors,
                          .offsets = term_offsets_.data(),
                          .terms = terms,
                          .chain = winograd_chain,
                          .weights = weights + std::int64_t{point} * block.channels * terms,
                          .rows = block.channels,
                          .sums = products + point * room_.product_pitch,
                          .pitch = channel_pitch,
                          .adds = false},
                         prefetcher);
    }
    return routines_.transform_output(
        {tiling_.d, tiling_.h, products, room_.product_pitch, channel_pitch, cover.row_starts,
         loudness + block.first_channel, scratch.take<float>(room_.energy_floats)},
        block);
  }

  const Routines& routines_ = best_routines();
  Launcher launcher_;
  Geometry geometry_;
  WinogradTiling tiling_;
  DirectMethod direct_;
  int group_teams_;
  League league_;
  BlockRoom block_room_;
  WinogradRoom room_;
  int point_pitch_;
  std::vector<int> term_offsets_;
  InputTransform transform_{};  ///< all but its addresses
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
