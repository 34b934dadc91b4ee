// The engine for any float layer, on Ampere and later.
#include "cuda/engines.hpp"
#include "cuda/mma_direct_kernel.hpp"
#include "cuda/mma_kernel.hpp"
#include "cuda/mma_weights.hpp"
#include "text.hpp"

namespace voxfuse::detail::cuda {
namespace {

bool suits_direct_kernel(const MmaTiling& tiling, const Program& program) {
  if (program.store.data || program.pooling.target.data) return false;
  for (const Instruction& instruction : std::span(program.instructions, program.steps)) {
    if (!suits_registers(instruction.op) && instruction.op != Op::function) return false;
  }
  if (program.across == Across::channels) {
    return tiling.channel_warps == 1 && program.reducer != Reducer::exponentials;
  }
  // Each warp needs a slot of its own among the partials.
  return program.reducer == Reducer::moments && !program.needs_tiny_variance &&
         std::int64_t{tiling.stacks} * (team_warps / tiling.channel_warps) <= tiling.slices;
}

/// Much shorter chains would multiply too many zeros.
bool holds_weights(const MmaTiling& tiling) {
  if (std::getenv("NOHOLD")) return false;  // TUNE
  return tiling.warp_cells == 64 && tiling.phases == 1 &&
         tiling.stage_steps <= MmaTiling::held_steps &&
         tiling.stage_steps >= MmaTiling::held_steps - 2;
}

class MmaEngine final : public Engine {
 public:
  MmaEngine(const Kokkos::Cuda& exec, const Geometry& geometry, const MmaTilings& tilings)
      : exec_(exec), geometry_(geometry), tiling_(tilings.sliced), direct_(tilings.direct) {}

  [[nodiscard]] std::string describe_tile() const override {
    return text(tiling_.channel_warps * MmaTiling::warp_channels, " channels x ",
                describe(tiling_.boxes), " x ", tiling_.team_blocks, " block(s), ",
                tiling_.warp_cells, " cells a warp, ", tiling_.stages, " stage(s), ",
                tiling_.scratch_bytes, " bytes of scratch");
  }

  [[nodiscard]] double seconds() const override { return direct_.value_or(tiling_).seconds; }

  [[nodiscard]] SliceLayout slices() const override {
    return layout_of(tiling_.boxes, geometry_.groups * tiling_.blocks);
  }

  [[nodiscard]] std::vector<std::byte> pack(std::span<const double> weights) const override {
    return cuda::pack(tiling_, geometry_, weights);
  }

  void launch(const std::byte* packed, const Loader& input, const Program& program) const override {
    TableCursor tables(packed);
    const std::size_t steps = tiling_.weight_steps();
    const bool is_direct = direct_ && suits_direct_kernel(*direct_, program);
    const MmaArguments arguments{
        .tiling = is_direct ? *direct_ : tiling_,
        .fragments = tables.take<Fragment>(steps * MmaArguments::step_fragments),
        .floats = tables.take<float>(steps * MmaArguments::step_floats),
        .offsets = tables.take<int>((tiling_.stage_steps + 1) * MmaTiling::step_terms),
        .inverse_scales = tables.take<float>(SplitWeights::scale_count(geometry_)),
        .input_exponents = tables.take<ExponentRange>(1),
        .input = input,
        .program = program};
    if (is_direct && holds_weights(arguments.tiling)) {
      launch_direct<64, true>(arguments);
    } else if (is_direct) {
      tiling_.warp_cells == 32 ? launch_direct<32, false>(arguments)
                               : launch_direct<64, false>(arguments);
    } else {
      tiling_.warp_cells == 32 ? launch_kernel<4>(MmaKernel<32>{arguments})
                               : launch_kernel<4>(MmaKernel<64>{arguments});
    }
  }

 private:
  template <int TeamsPerCore, class Kernel>
  void launch_kernel(const Kernel& kernel) const {
    if (TeamsPerCore == 4 && std::getenv("THREE"))
      return launch_teams<3>(label_, exec_, kernel.tiling.teams, kernel.tiling.scratch_bytes,
                             kernel);  // TUNE
    launch_teams<TeamsPerCore>(label_, exec_, kernel.tiling.teams, kernel.tiling.scratch_bytes,
                               kernel);
  }

  template <int WarpCells, bool HoldsWeights>
  void launch_direct(const MmaArguments& arguments) const {
    constexpr int teams_per_core = HoldsWeights ? 3 : 4;
    if (arguments.program.across == Across::voxels) {
      launch_kernel<teams_per_core>(
          MmaDirectKernel<WarpCells, Across::voxels, HoldsWeights>{arguments});
    } else {
      launch_kernel<teams_per_core>(
          MmaDirectKernel<WarpCells, Across::channels, HoldsWeights>{arguments});
    }
  }

  Kokkos::Cuda exec_;
  Geometry geometry_;
  MmaTiling tiling_;
  std::optional<MmaTiling> direct_;
  std::string label_ = "voxfuse::convolve[mma]";
};

}  // namespace

Offer offer_mma(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem) {
  if (problem.type != ElementType::float32) return {.refusal = "it takes float32 only"};
  const std::optional<MmaTilings> tiling = choose_mma_tiling(problem, gpu);
  if (!tiling) return {.refusal = "no such tile, with its halo and phases, fits team scratch"};
  return {.engine = std::make_unique<MmaEngine>(exec, problem.geometry, *tiling)};
}

}  // namespace voxfuse::detail::cuda
