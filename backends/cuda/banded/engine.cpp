// The engine for depthwise layers with a cubic kernel and short tails, on Ampere and later.
#include "common/text.hpp"
#include "cuda/banded/kernel.hpp"
#include "cuda/engines.hpp"

namespace voxfuse::detail::cuda {
namespace {

class BandedEngine final : public HostPackedEngine {
 public:
  BandedEngine(const Kokkos::Cuda& exec, const Geometry& geometry, const BandedTiling& tiling)
      : exec_(exec), geometry_(geometry), tiling_(tiling) {}

  [[nodiscard]] std::string describe_tile() const override {
    return text("(", tiling_.stack, ", ", BandedTiling::square, ", ", BandedTiling::square,
                ") voxels of one channel for each warp",
                tiling_.rounds ? ", operands rounded to 11 bits" : "");
  }

  [[nodiscard]] double seconds() const override { return without_tail * tiling_.seconds; }

  [[nodiscard]] double pass_seconds(const Epilogue& epilogue) const override {
    const bool stores_singly = epilogue.stores && tiling_.output.w % 4 != 0;
    const double values =
        1.0 * tiling_.warps * tiling_.stack * BandedTiling::square * BandedTiling::square;
    return seconds() + (stores_singly ? values * Gpu::lone_store_seconds : 0);
  }

  [[nodiscard]] std::string refusal_of(const Epilogue& epilogue) const override {
    if (!epilogue.steps_by_channel) return "its steps take no operands that vary by voxel";
    const bool takes_moments =
        epilogue.across == Across::voxels && epilogue.reducer == Reducer::moments;
    return epilogue.across == Across::nothing || takes_moments ? "" : "it has no such reduction";
  }

  [[nodiscard]] SliceLayout slices() const override {
    return {.channel_blocks = tiling_.channels.divisor(),
            .voxel_blocks = tiling_.box_count.divisor() * BandedTiling::warp_partials,
            .box = {1, 1, BandedTiling::square},
            .step = {1, 1, 1}};
  }

  [[nodiscard]] std::vector<std::byte> pack_on_host(
      std::span<const double> weights) const override {
    return cuda::pack(tiling_, geometry_, weights);
  }

  void launch(PackedAt packed, const Loader& input, const Program& program) const override {
    const TensorRef& store = program.store;
    const std::int64_t starts = first_element(store) | store.n | store.c | store.d | store.h;
    const BandedArguments arguments{
        .tiling = tiling_,
        .tables = tables_at(tiling_, geometry_, packed.weights),
        .input = input,
        .stores_quads = store.w == 1 && (starts | tiling_.output.w) % 4 == 0,
        .program = program};
    if (tiling_.size == 3) {
      tiling_.rounds ? launch_kernel<3, true>(arguments) : launch_kernel<3, false>(arguments);
    } else {
      tiling_.rounds ? launch_kernel<5, true>(arguments) : launch_kernel<5, false>(arguments);
    }
  }

 private:
  static constexpr double without_tail = 0.6;
  template <int Size, bool Rounds>
  void launch_kernel(const BandedArguments& arguments) const {
    using Kernel = BandedKernel<Size, Rounds>;
    launch_teams<banded_teams(Size, Rounds)>(label_, exec_, divide_up(tiling_.warps, team_warps),
                                             Kernel::scratch_bytes, Kernel{arguments});
  }

  Kokkos::Cuda exec_;
  Geometry geometry_;
  BandedTiling tiling_;
  std::string label_ = "voxfuse::convolve[banded]";
};

}  // namespace

Offer offer_banded(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem) {
  if (std::string reason = banded_refusal(problem); !reason.empty()) return {.refusal = reason};
  const std::optional<BandedTiling> tiling = choose_banded_tiling(problem, gpu);
  if (!tiling) return {.refusal = "it would need too many warps"};
  return {.engine = std::make_unique<BandedEngine>(exec, problem.geometry, *tiling)};
}

}  // namespace voxfuse::detail::cuda
