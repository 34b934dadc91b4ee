// Winograd's method around a faster engine than `tiled`. See chunks.hpp.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "text.hpp"
#include "unfused/collect_kernel.hpp"
#include "unfused/spread_kernel.hpp"

namespace voxfuse::detail {

template <class ExecutionSpace>
class UnfusedEngine final : public Engine {
 public:
  UnfusedEngine(const ExecutionSpace& exec, std::string label, tiled::Layer layer,
                const tiled::Tiling& tiling, const unfused::Chunks& chunks,
                std::unique_ptr<const Engine> inner)
      : exec_(exec),
        label_(std::move(label)),
        layer_(std::move(layer)),
        tiling_(tiling),
        chunks_(chunks),
        inner_(std::move(inner)) {}

  [[nodiscard]] std::string describe_tile() const override {
    return text(tiling_.strip_rows, " rows from 8 points, in ", chunks_.count(), " chunk(s) of ",
                chunks_.chunk_bands, " band(s); ", inner_->describe_tile(), "; collected in ",
                tiling_.block_channels, " channels x ", describe(tiling_.boxes));
  }

  [[nodiscard]] double seconds() const override {
    // Timed on an H200.
    constexpr double launches = 8e-6;
    constexpr double per_point = 2.3e-12;
    constexpr double per_collected_box = 1.8e-8;
    const auto points = static_cast<double>(chunks_.products_start());
    // With so few outputs the inner engine waits for its staging more than it estimates.
    const double waiting = layer_.geometry.out_channels < 16 ? 1.4 : 1;
    return chunks_.count() * (waiting * inner_->seconds() + launches + per_point * points) +
           per_collected_box * tiling_.teams * tiling_.boxes.stack;
  }

  [[nodiscard]] bool applies_prologue() const override { return true; }
  [[nodiscard]] std::size_t workspace_bytes() const override { return chunks_.bytes(); }

  [[nodiscard]] SliceLayout slices() const override {
    return layout_of(tiling_.boxes, tiling_.groups.divisor() * tiling_.blocks_per_group.divisor());
  }

  [[nodiscard]] std::vector<std::byte> pack(std::span<const double> weights) const override {
    std::vector<std::byte> packed = tiled::pack(layer_, tiling_, weights);
    packed.resize(inner_start());
    append_table(packed, inner_->pack(unfused::inner_weights(layer_.geometry, weights)));
    return packed;
  }

  void launch(const std::byte* packed, const Loader& input, const Program& program) const override {
    using Spread = unfused::SpreadKernel<M>;
    const Geometry& geometry = layer_.geometry;
    const Geometry inner = unfused::inner_geometry(geometry, chunks_);
    Spread spread{
        .input = input,
        .points = chunks_.points,
        .channels = geometry.groups * geometry.in_channels,
        .band_rows = tiling_.strip_rows,
        .first_row = layer_.sweeps[1].first.h,
        .last_row = tiling_.last_row,
        .sample_bands = chunks_.sample_bands,
        .width = Divider(input.extents.w),
        .band_teams = Divider(divide_up(input.extents.d * input.extents.w, gpu_team_size))};
    unfused::CollectKernel<M> collect{
        {{tiling_, tiled::tables_in(packed, layer_, tiling_), input, program}}, chunks_.products};
    spread.points.data = program.workspace;
    collect.products.data = program.workspace + chunks_.products_start() * sizeof(float);
    const Loader points{chunks_.inner(spread.points), inner.input(), inner.padding_mode};
    const Program store{.store = chunks_.inner(collect.products)};

    const int spreading_teams =
        spread.band_teams.divisor() * divide_up(spread.channels, Spread::team_channels);
    const int collecting_teams = tiling_.teams / chunks_.bands;
    for (int first = 0; first < chunks_.bands; first += chunks_.chunk_bands) {
      // A short last chunk multiplies some points of the one before it again.
      const int bands = std::min(chunks_.chunk_bands, chunks_.bands - first);
      spread.bands = Divider(bands);
      spread.first_band = collect.first_band = first;
      launch_teams<5>(label_, exec_, bands * spreading_teams, 0, spread);
      inner_->launch(packed + inner_start(), points, store);
      launch_teams<tiled::teams_per_core>(label_, exec_, bands * collecting_teams,
                                          tiling_.scratch_bytes, collect);
    }
  }

 private:
  using M = Machine<ExecutionSpace>;

  [[nodiscard]] std::size_t inner_start() const {
    return round_up(tiled::packed_bytes(layer_, tiling_), 256);
  }

  ExecutionSpace exec_;
  std::string label_;
  tiled::Layer layer_;
  tiled::Tiling tiling_;
  unfused::Chunks chunks_;
  std::unique_ptr<const Engine> inner_;
};

/// `offer_inner(problem)` gives the engine that multiplies the points.
template <class ExecutionSpace, class OfferInner>
Offer offer_unfused(const ExecutionSpace& exec, const std::string& label, const Problem& problem,
                    const OfferInner& offer_inner) {
  if (std::string reason = tiled::refusal_of(problem, tiled::Method::winograd); !reason.empty()) {
    return {.refusal = reason};
  }
  if (problem.may_round) return {.refusal = "with rounded operands it saves less than it moves"};
  if (problem.spares_memory && unfused::has_heavy_weights(problem.geometry)) {
    return {.refusal = "its weights would be large beside the layer's tensors"};
  }
  const tiled::Layer layer = tiled::layer_of(problem.geometry, tiled::Method::collecting);
  const auto tiling = unfused::collecting_tiling(problem, layer, scratch_limit(exec));
  if (!tiling) return {.refusal = tiled::no_tiling};
  Offer best{.refusal = "the input is empty, or one band of rows outgrows its workspace"};
  for (const bool bands_are_planes : {true, false}) {
    const auto chunks = unfused::chunks_of(problem.geometry, bands_are_planes, problem.engine_room);
    if (!chunks) break;
    Offer offer =
        offer_inner(Problem{.geometry = unfused::inner_geometry(problem.geometry, *chunks),
                            .type = problem.type,
                            .is_magnified = true,
                            .input = chunks->inner(chunks->points)});
    if (offer.engine) {
      offer.engine = std::make_unique<UnfusedEngine<ExecutionSpace>>(
          exec, label, layer, *tiling, *chunks, std::move(offer.engine));
    }
    if (!best.engine || (offer.engine && offer.engine->seconds() < best.engine->seconds())) {
      best = std::move(offer);
    }
  }
  return best;
}

}  // namespace voxfuse::detail
