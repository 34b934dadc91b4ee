// The direct method on a CPU. One team computes and finishes one slice.
#include <memory>
#include <utility>

#include "common/text.hpp"
#include "host/costs.hpp"
#include "host/direct_method.hpp"
#include "host/doubles.hpp"
#include "host/league.hpp"
#include "host/passes.hpp"

namespace voxfuse::detail::host {
namespace {

class SimdEngine final : public Engine {
 public:
  SimdEngine(Launcher launcher, const Geometry& geometry, ElementType type,
             const DirectTiling& tiling)
      : launcher_(std::move(launcher)),
        type_(type),
        method_(geometry, routines_, tiling),
        league_(geometry, tiling.box, tiling.channels.count()),
        room_(tiling.box, tiling.channels.size, routines_.lanes) {}

  [[nodiscard]] std::string describe_tile() const override {
    const DirectTiling& tiling = method_.tiling();
    return text(tiling.channels.size, " channels x (", tiling.box.d, ", ", tiling.box.h, ", ",
                tiling.box.w, ") voxels, ", routines_.lanes * sizeof(float) / size_of(type_),
                " lanes, ", tiling.slides ? "sliding, " : "", tiling.stage_channels,
                " channel(s) a stage, ", (tiling.floats + room_.floats()) * size_of(type_),
                " bytes of scratch");
  }

  [[nodiscard]] double seconds() const override {
    return method_.tiling().cycles / cycles_per_second;
  }

  [[nodiscard]] bool applies_prologue() const override { return type_ == ElementType::float32; }
  [[nodiscard]] bool runs_rare_steps() const override { return true; }

  [[nodiscard]] SliceLayout slices() const override {
    return layout_of(league_.boxes(), method_.tiling().channels.count());
  }

  [[nodiscard]] WeightFormat format() const override {
    return {method_.tiling().channels.size, method_.tiling().slides ? 1 : 0};
  }
  [[nodiscard]] Packed pack(const Weights& /*weights*/) const override {
    const auto write = [this](const Weights& weights, PackedAt packed, std::uint32_t* /*misfit*/) {
      type_ == ElementType::float64 ? pack_blocks(weights.on_host().data(), packed.weights)
                                    : pack_blocks(weights.on_device(), packed.weights);
    };
    return {.tables = {}, .weight_bytes = method_.weight_count() * size_of(type_), .write = write};
  }

  void launch(PackedAt packed, const Loader& input, const Program& program) const override {
    if (type_ == ElementType::float64) return launch_in_double(packed.weights, input, program);
    launcher_(label_, league_.size(), TeamsOf([&](int team, float* memory) {
                ScratchCursor scratch(memory);
                const VectorSlice slice = slice_of(team, scratch);
                ScratchCursor unused(memory);
                const VectorSlice next = slice_of((team + 1) % league_.size(), unused);
                const auto* const weights = TableCursor(packed.weights).take<float>(0);
                routines_.finish(
                    program, slice,
                    {.sums = method_.compute(input, weights, program, slice, &next, scratch)});
              }));
  }

 private:
  template <class T>
  void pack_blocks(const T* weights, std::byte* target) const {
    launcher_(
        "voxfuse::pack[simd]", method_.tiling().channels.count(),
        TeamsOf([&](int block, float* /*scratch*/) { method_.pack<T>(block, weights, target); }));
  }

  void launch_in_double(const std::byte* packed, const Loader& input,
                        const Program& program) const {
    const DirectTiling& tiling = method_.tiling();
    launcher_(
        label_, league_.size(), TeamsOf([&](int team, float* memory) {
          ScratchCursor scratch(memory);
          const auto [sample, box, block] = league_.place_of(team);
          const Slice<double> slice{
              .values = scratch.take<double>(doubles_in_slice(tiling.box, tiling.channels.size)),
              .pitch = slice_pitch(static_cast<int>(tiling.box.volume())),
              .sample = sample,
              .first_channel = tiling.channels.first(block),
              .channels = tiling.channels.channels(block),
              .channel_block = block,
              .voxel_block = league_.boxes().voxel_block(box, 0),
              .run = league_.boxes().run(box, {})};
          method_.compute(input, TableCursor(packed).take<double>(0), slice, scratch);
          finish_doubles(program, slice);
        }));
  }

  VectorSlice slice_of(int team, ScratchCursor& scratch) const {
    const auto [sample, box, channel_block] = league_.place_of(team);
    VectorSlice slice = slice_in(league_.boxes(), box, sample, room_, scratch);
    method_.tiling().channels.assign(channel_block, slice);
    return slice;
  }

  const Routines& routines_ = best_routines();
  Launcher launcher_;
  ElementType type_;
  DirectMethod method_;
  League league_;
  SliceRoom room_;
  std::string label_ = "voxfuse::convolve[simd]";
};

}  // namespace

Offer offer_simd(const Launcher& launcher, const Problem& problem) {
  const std::optional<DirectTiling> tiling = choose_direct(problem, best_routines());
  if (!tiling) return {.refusal = "no such tile, with its halo, fits team scratch"};
  return {.engine =
              std::make_unique<SimdEngine>(launcher, problem.geometry, problem.type, *tiling)};
}

}  // namespace voxfuse::detail::host
