// The engine for layers with few channels, on Ampere and later.
#include "cuda/engines.hpp"
#include "cuda/mma_kernel.hpp"
#include "text.hpp"

namespace voxfuse::detail::cuda {
namespace {

class MmaEngine final : public Engine {
 public:
  MmaEngine(const Kokkos::Cuda& exec, const Geometry& geometry, const MmaTiling& tiling)
      : exec_(exec), geometry_(geometry), tiling_(tiling) {}

  [[nodiscard]] std::string describe_tile() const override {
    return text(MmaTiling::block_channels, " channels x ", tiling_.team_planes, " plane(s) x ",
                describe(tiling_.strips), ", ", tiling_.stage_channels,
                " input channel(s) a stage, ", tiling_.scratch_bytes, " bytes of scratch");
  }

  [[nodiscard]] double seconds() const override { return tiling_.seconds; }

  [[nodiscard]] SliceCounts slices() const override {
    return {tiling_.blocks, tiling_.strips.output.d * tiling_.strips.runs_in_plane()};
  }

  [[nodiscard]] std::vector<std::byte> pack(std::span<const double> weights) const override {
    return cuda::pack(tiling_, geometry_, weights);
  }

  void launch(const std::byte* packed, const Loader& input, const Program& program) const override {
    TableCursor tables(packed);
    const std::size_t steps = tiling_.weight_steps();
    const MmaKernel kernel{
        .tiling = tiling_,
        .fragments = tables.take<Fragment>(steps * warp_size),
        .floats = tables.take<float>(steps * MmaKernel::step_floats),
        .offsets = tables.take<int>(tiling_.steps * MmaTiling::step_terms),
        .inverse_scales = tables.take<float>(tiling_.blocks * MmaTiling::block_channels),
        .input_exponents = tables.take<ExponentRange>(1),
        .input = input,
        .program = program};
    launch_teams<4>(label_, exec_, tiling_.teams, tiling_.scratch_bytes, kernel);
  }

 private:
  Kokkos::Cuda exec_;
  Geometry geometry_;
  MmaTiling tiling_;
  std::string label_ = "voxfuse::convolve[mma]";
};

}  // namespace

Offer offer_mma(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem) {
  if (std::string reason = strip_refusal(problem); !reason.empty()) return {.refusal = reason};
  const std::optional<MmaTiling> tiling = choose_mma_tiling(problem.geometry, gpu);
  if (!tiling) return {.refusal = "the kernel's taps or halo do not fit team scratch"};
  return {.engine = std::make_unique<MmaEngine>(exec, problem.geometry, *tiling)};
}

}  // namespace voxfuse::detail::cuda
