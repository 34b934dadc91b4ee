// The engine for any float layer, on Ampere and later.
#include "common/text.hpp"
#include "cuda/engines.hpp"
#include "cuda/mma/kernel.hpp"
#include "cuda/mma/launch.hpp"
#include "cuda/mma/weights.hpp"

namespace voxfuse::detail::cuda {
namespace {

class MmaEngine final : public HostPackedEngine {
 public:
  MmaEngine(const Kokkos::Cuda& exec, const Geometry& geometry, const MmaTilings& tilings)
      : exec_(exec), geometry_(geometry), tiling_(tilings.sliced), direct_(tilings.direct) {}

  [[nodiscard]] std::string describe_tile() const override {
    return text(tiling_.channel_warps * MmaTiling::warp_channels, " channels x ",
                describe(tiling_.boxes), " x ", tiling_.team_blocks, " block(s), ",
                tiling_.warp_cells, " cells a warp, ", tiling_.stages, " stage(s), ",
                tiling_.scratch_bytes, " bytes of scratch",
                tiling_.format == Entry::rounded ? ", operands rounded to 11 bits" : "");
  }

  [[nodiscard]] double seconds() const override { return direct_.value_or(tiling_).seconds; }

  [[nodiscard]] double pass_seconds(const Epilogue& epilogue) const override {
    const auto values = static_cast<double>(geometry_.output_shape().elements());
    const bool scans_slices = epilogue.windows || !epilogue.steps_by_channel ||
                              (epilogue.across != Across::nothing && tiling_.phases > 1);
    return seconds() + (scans_slices ? values * Gpu::slice_seconds : 0);
  }

  [[nodiscard]] SliceLayout slices() const override {
    return layout_of(tiling_.boxes, geometry_.groups * tiling_.blocks);
  }

  [[nodiscard]] WeightFormat format() const override { return format_of(tiling_); }
  [[nodiscard]] std::vector<std::byte> tables() const override {
    return term_offsets(tiling_, geometry_);
  }
  [[nodiscard]] std::vector<std::byte> pack_on_host(
      std::span<const double> weights) const override {
    return cuda::pack(tiling_, geometry_, weights);
  }

  void launch(PackedAt packed, const Loader& input, const Program& program) const override {
    TableCursor tables(packed.weights);
    const std::size_t steps = tiling_.weight_steps();
    const bool is_direct = direct_ && suits_direct_kernel(*direct_, program);
    MmaArguments arguments{
        .tiling = is_direct ? *direct_ : tiling_,
        .fragments = tables.take<Fragment>(steps * step_fragments_of(tiling_.format)),
        .offsets = TableCursor(packed.tables).take<int>(0),
        .inverse_scales = tables.take<float>(SplitWeights::scale_count(geometry_)),
        .input_exponents = tables.take<ExponentRange>(tiling_.stages),
        .traits = tables.take<MmaWeightTraits>(1),
        .floats = tables.take<float>(0),
        .input = input,
        .program = program};
    arguments.tiling.loads_packets = has_packets(input.tensor, geometry_.in_channels);
    if (is_direct) return launch_direct(label_, exec_, arguments);
    with_warp_shape(tiling_, [&](auto shape) {
      using Warp = decltype(shape);
      launch_teams<4>(label_, exec_, tiling_.teams, tiling_.scratch_bytes,
                      MmaKernel<Warp::cells, Warp::format>{arguments});
    });
  }

 private:
  Kokkos::Cuda exec_;
  Geometry geometry_;
  MmaTiling tiling_;
  std::optional<MmaTiling> direct_;
  std::string label_ = "voxfuse::convolve[mma]";
};

}  // namespace

Offer offer_mma(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem) {
  if (problem.type != ElementType::float32) return {.refusal = "it takes no float64"};
  const std::optional<MmaTilings> tiling = choose_mma_tiling(problem, gpu);
  if (!tiling) return {.refusal = "no such tile, with its halo and phases, fits team scratch"};
  return {.engine = std::make_unique<MmaEngine>(exec, problem.geometry, *tiling)};
}

}  // namespace voxfuse::detail::cuda
