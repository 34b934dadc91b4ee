// The engine for layers with many channels, on Hopper.
#include "cuda/engines.hpp"
#include "cuda/wgmma_kernel.hpp"
#include "text.hpp"

namespace voxfuse::detail::cuda {
namespace {

class WgmmaEngine final : public Engine {
 public:
  WgmmaEngine(const Kokkos::Cuda& exec, const Geometry& geometry, const WgmmaTiling& tiling)
      : exec_(exec), geometry_(geometry), tiling_(tiling) {}

  [[nodiscard]] std::string describe_tile() const override {
    return text(tiling_.block_channels, " channels x ", tiling_.planes, " plane(s) x ",
                describe(tiling_.strips), ", ", WgmmaTiling::stage_channels,
                " input channels a stage, ", tiling_.scratch_bytes, " bytes of scratch",
                tiling_.rounds ? ", operands rounded to 11 bits" : "");
  }

  [[nodiscard]] double seconds() const override { return tiling_.seconds; }

  [[nodiscard]] SliceLayout slices() const override {
    const Strips& strips = tiling_.strips;
    return {.channel_blocks = tiling_.blocks.divisor(),
            .voxel_blocks = strips.output.d * strips.runs_in_plane(),
            .box = {1, strips.run_rows, strips.width},
            .step = {1, 1, 1}};
  }

  [[nodiscard]] std::vector<std::byte> pack(std::span<const double> weights) const override {
    return cuda::pack(tiling_, geometry_, weights);
  }

  void launch(const std::byte* packed, const Loader& input, const Program& program) const override {
    TableCursor tables(packed);
    const std::size_t steps = tiling_.weight_steps();
    const WgmmaArguments arguments{
        .tiling = tiling_,
        .fragments = tables.take<Fragment>(steps * WgmmaArguments::step_fragments),
        .floats = tables.take<float>(steps * WgmmaArguments::step_floats),
        .inverse_scales = tables.take<float>(SplitWeights::scale_count(geometry_)),
        .input_exponents = tables.take<ExponentRange>(1),
        .input = input,
        .program = program};
    const auto launch_kernel = [&](const auto& kernel) {
      launch_teams<2>(label_, exec_, tiling_.teams, tiling_.scratch_bytes, kernel);
    };
    tiling_.rounds ? launch_kernel(WgmmaKernel<true>{arguments})
                   : launch_kernel(WgmmaKernel<false>{arguments});
  }

 private:
  Kokkos::Cuda exec_;
  Geometry geometry_;
  WgmmaTiling tiling_;
  std::string label_ = "voxfuse::convolve[wgmma]";
};

}  // namespace

Offer offer_wgmma(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem) {
  if (problem.input.storage != Storage::native) return {.refusal = "it reads no two-byte input"};
  if (std::string reason = strip_refusal(problem); !reason.empty()) return {.refusal = reason};
  const std::optional<WgmmaTiling> tiling = choose_wgmma_tiling(problem, gpu);
  if (!tiling) return {.refusal = "no such tile, with its halo, fits team scratch"};
  return {.engine = std::make_unique<WgmmaEngine>(exec, problem.geometry, *tiling)};
}

}  // namespace voxfuse::detail::cuda
