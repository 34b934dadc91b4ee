// The warp-specialised engine for Hopper.
#include <algorithm>
#include <cmath>

#include "common/text.hpp"
#include "cuda/engines.hpp"
#include "cuda/pipelined/arguments.hpp"
#include "cuda/pipelined/cost.hpp"
#include "cuda/pipelined/packing.hpp"

namespace voxfuse::detail::cuda {
namespace pipelined {
namespace {

StoreKind store_kind_of(const TensorRef& store, const Geometry& geometry, const Tiling& tiling) {
  if (!store.data) return StoreKind::none;
  const std::int64_t starts =
      first_element(store) | store.n | store.c | store.d | store.h | geometry.output().w;
  StoreKind first = StoreKind::floats;
  if (tiling.pairs && store.w == 1 && starts % 2 == 0) first = StoreKind::float_pairs;
  if (has_packets(store, geometry.out_channels)) first = StoreKind::float_fours;
  return static_cast<StoreKind>(static_cast<int>(first) + static_cast<int>(store.storage));
}

class PipelinedEngine final : public Engine {
 public:
  PipelinedEngine(const Kokkos::Cuda& exec, const Geometry& geometry, const Tiling& tiling)
      : exec_(exec), geometry_(geometry), tiling_(tiling), chains_(tiling_, geometry.in_channels) {}

  [[nodiscard]] std::string describe_tile() const override {
    const Tile& tile = tiling_.tile;
    const int cells = consumers * kernel_shapes[tiling_.shape].patches * patch_cells;
    return text(tiling_.block_units * unit_channels, " channels",
                tiling_.banks > 1 ? text(" of ", tiling_.banks, " planes") : "", " x ", cells,
                tile.group_stride == 8 ? " cells in rows of " : " cells in patches, ", tile.width,
                tile.planes > 1 ? text(" and ", tile.planes, " planes")
                                : text(" wide, through ", tile.run_steps, " plane(s)"),
                ", stages of ", tiling_.stage_channels(), " inputs",
                tiling_.split_k > 1 ? text(", each sum split in ", tiling_.split_k) : "",
                tiling_.splits ? "" : ", operands rounded to 11 bits");
  }

  [[nodiscard]] double seconds() const override { return tiling_.seconds; }
  [[nodiscard]] double pass_seconds(const Epilogue& epilogue) const override {
    return pipelined::pass_seconds(tiling_, epilogue);
  }
  [[nodiscard]] double joint_seconds(double computing, double moving) const override {
    return std::cbrt(computing * computing * computing + moving * moving * moving);
  }
  [[nodiscard]] bool applies_prologue() const override { return true; }
  [[nodiscard]] int split_k() const override { return tiling_.split_k; }

  [[nodiscard]] std::string refusal_of(const Epilogue& epilogue) const override {
    const bool has_moments =
        epilogue.across == Across::voxels && epilogue.reducer == Reducer::moments;
    if (epilogue.across == Across::nothing || has_moments) return {};
    return "its only reduction is to moments";
  }

  [[nodiscard]] SliceLayout slices() const override {
    const auto phases = static_cast<int>(geometry_.phase_counts().volume());
    return {.channel_blocks = 1,
            .voxel_blocks = phases * tiling_.tile.sample_items() * consumer_warps,
            .box = {1, 1, 1},
            .step = geometry_.output_step()};
  }

  [[nodiscard]] Packed pack(const Weights& weights) const override {
    return pipelined::pack(exec_, geometry_, tiling_, chains_, weights.on_device());
  }

  void launch(const std::byte* packed, const Loader& input, const Program& program) const override {
    const Instruction& first = program.instructions[0];
    const bool starts_alike = program.steps > 0 && first.op == Op::affine && first.operand.n == 0;
    const int bytes = stored_bytes<float>(program.store);
    Arguments arguments{.layout = static_cast<const Layout&>(tiling_),
                        .tables = tables_at(packed, geometry_, tiling_),
                        .input = input,
                        .loads_packets = has_packets(input.tensor, geometry_.in_channels),
                        .prefetch_bytes = input.tensor.d * tiling_.tile.input_step.d *
                                          stored_bytes<float>(input.tensor),
                        .store_kind = store_kind_of(program.store, geometry_, tiling_),
                        .store_channel_bytes = program.store.c * bytes,
                        .store_step_bytes = program.store.d * geometry_.output_step().d * bytes,
                        .leading_steps = starts_alike ? 1 : 0,
                        .output = geometry_.output(),
                        .output_step = geometry_.output_step(),
                        .program = program,
                        .words = {}};
    std::ranges::copy(chains_.words(), arguments.words);
    const auto launch = tiling_.splits ? launch_kernel<true> : launch_kernel<false>;
    launch(label_, exec_, team_count(geometry_, tiling_), arguments);
  }

 private:
  Kokkos::Cuda exec_;
  Geometry geometry_;
  Tiling tiling_;
  ChainPlan chains_;
  std::string label_ = "voxfuse::convolve[pipelined]";
};

}  // namespace
}  // namespace pipelined

Offer offer_pipelined(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem) {
  if (problem.type != ElementType::float32) return {.refusal = "it takes no float64"};
  if (!Demands{}.covers(problem.demands)) return {.refusal = "its warps share no slices"};
  const Index3 extents = problem.geometry.input();
  if (std::max(problem.input.c, problem.input.offset({0, extents.h - 1, extents.w - 1})) >
      INT32_MAX)
    return {.refusal = "the input's channels, or the ends of a plane, lie too far apart"};
  const std::optional<pipelined::Tiling> tiling = pipelined::choose_tiling(problem, gpu);
  if (!tiling) return {.refusal = "no tile, with its halo and weights, fits team scratch"};
  return {.engine = std::make_unique<pipelined::PipelinedEngine>(exec, problem.geometry, *tiling)};
}

}  // namespace voxfuse::detail::cuda
