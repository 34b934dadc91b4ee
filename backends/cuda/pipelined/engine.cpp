// The warp-specialised engine for Hopper.
#include <algorithm>
#include <bit>
#include <cmath>

#include "common/text.hpp"
#include "cuda/engines.hpp"
#include "cuda/pipelined/arguments.hpp"
#include "cuda/pipelined/cost.hpp"
#include "cuda/pipelined/packing.hpp"
#include "cuda/pipelined/tensor_map.hpp"

namespace voxfuse::detail::cuda {
namespace pipelined {
namespace {

int duties_of(const Program& program, int leading_steps, int channels) {
  const TensorRef& store = program.store;
  const auto when = [](bool condition, int duty) { return condition ? duty : 0; };
  return when(program.steps > leading_steps, runs_steps) |
         when(store.data, has_packets(store, channels) ? stores_strands : stores_elements) |
         when(store.storage == Storage::native, stores_floats) |
         when(store.storage == Storage::float16, stores_halves) |
         when(program.across == Across::voxels, takes_moments) |
         when(program.pooling.target.data, pools);
}

std::uint32_t operands_in_packets(const Program& program, int channels) {
  std::uint32_t steps = 0;
  for (int step = 0; step < program.steps; ++step)
    steps |= has_packets(program.instructions[step].operand, channels) ? 1U << step : 0;
  return steps;
}

/// The affine steps that are the same for all samples, as far as the moments' room holds them.
std::uint32_t tables_in_scratch(const Program& program, int leading_steps) {
  std::uint32_t steps = 0;
  for (int step = leading_steps; step < program.steps && program.across == Across::nothing;
       ++step) {
    const Instruction& instruction = program.instructions[step];
    if (instruction.op == Op::affine && instruction.operand.n == 0 &&
        std::popcount(steps) < most_tables)
      steps |= 1U << step;
  }
  return steps;
}

class PipelinedEngine final : public Engine {
 public:
  PipelinedEngine(const Kokkos::Cuda& exec, const Geometry& geometry, const Tiling& tiling)
      : exec_(exec), geometry_(geometry), tiling_(tiling), chains_(tiling_, geometry.in_channels) {}

  [[nodiscard]] std::string describe_tile() const override {
    const Tile& tile = tiling_.tile;
    const int cells = tiling_.kernel().consumers * tiling_.kernel().patches * patch_cells;
    return text(tiling_.block_units * unit_channels, " channels",
                tiling_.banks > 1 ? text(" of ", tiling_.banks, " planes") : "", " x ", cells,
                tile.group_stride == 8 ? " cells in rows of " : " cells in patches, ", tile.width,
                tile.planes > 1 ? text(" and ", tile.planes, " planes")
                                : text(" wide, through ", tile.run_steps, " plane(s)"),
                ", stages of ", tiling_.stage_channels(), " inputs",
                tiling_.box.bytes > 0 ? " by bulk copies" : "",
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
    return {
        .channel_blocks = 1,
        .voxel_blocks = phases * tiling_.moment_slots.divisor() * tiling_.kernel().consumer_warps(),
        .box = {1, 1, 1},
        .step = geometry_.output_step()};
  }

  [[nodiscard]] WeightFormat format() const override { return tiling_.format().numbers(); }
  [[nodiscard]] Packed pack(const Weights& weights) const override {
    return pipelined::pack(exec_, geometry_, tiling_, chains_, weights);
  }

  void launch(PackedAt packed, const Loader& input, const Program& program) const override {
    const Instruction& first = program.instructions[0];
    const int leading_steps =
        program.steps > 0 && first.op == Op::affine && first.operand.n == 0 ? 1 : 0;
    const int bytes = stored_bytes<float>(program.store);
    Arguments arguments{.map = {},
                        .copies_boxes = false,
                        .layout = static_cast<const Layout&>(tiling_),
                        .tables = tables_at(packed, geometry_, tiling_),
                        .input = input,
                        .loads_packets = has_packets(input.tensor, geometry_.in_channels),
                        .prefetch_bytes = input.tensor.d * tiling_.tile.input_step.d *
                                          stored_bytes<float>(input.tensor),
                        .duties = duties_of(program, leading_steps, geometry_.out_channels),
                        .store_channel_bytes = program.store.c * bytes,
                        .store_step_bytes = program.store.d * geometry_.output_step().d * bytes,
                        .leading_steps = leading_steps,
                        .operands_in_packets = operands_in_packets(program, geometry_.out_channels),
                        .tables_in_scratch = tables_in_scratch(program, leading_steps),
                        .cells = cells_of(geometry_.output(), geometry_.output_step()),
                        .output_step = geometry_.output_step(),
                        .program = program,
                        .words = {}};
    arguments.copies_boxes = map_input(geometry_, tiling_, input.tensor, arguments.map);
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
  const Demands& demands = problem.demands;
  if (demands.whole_channels || demands.whole_rows) return {.refusal = "its warps share no slices"};
  if (demands.pools() && (demands.window.h != demands.window.w || demands.window.w > 2 ||
                          problem.geometry.output_step().volume() > 1)) {
    return {.refusal = "it pools no phases, and 2 x 2 voxels of a plane or 1"};
  }
  const Index3 extents = problem.geometry.input();
  if (std::max(problem.input.c, problem.input.offset({0, extents.h - 1, extents.w - 1})) >
      INT32_MAX)
    return {.refusal = "the input's channels, or the ends of a plane, lie too far apart"};
  const std::optional<pipelined::Tiling> tiling = pipelined::choose_tiling(problem, gpu);
  if (!tiling) return {.refusal = "no tile, with its halo and weights, fits team scratch"};
  return {.engine = std::make_unique<pipelined::PipelinedEngine>(exec, problem.geometry, *tiling)};
}

}  // namespace voxfuse::detail::cuda
