// The engine for any float layer, on Hopper.
#include <algorithm>

#include "common/text.hpp"
#include "cuda/engines.hpp"
#include "cuda/wgmma/arguments.hpp"

namespace voxfuse::detail::cuda {

namespace {

class WgmmaEngine final : public HostPackedEngine {
 public:
  WgmmaEngine(const Kokkos::Cuda& exec, const Geometry& geometry, const WgmmaTiling& tiling)
      : exec_(exec), geometry_(geometry), tiling_(tiling) {}

  [[nodiscard]] std::string describe_tile() const override {
    const RowChoice& rows = tiling_.rows;
    return text(tiling_.job_blocks, " block(s) of ", rows.block_parts * rows.slice_channels(),
                " channels and ", rows.fold, " plane(s) x ", describe(tiling_.strips), ", ",
                tiling_.stages, " stage(s) of ", line_slots * tiling_.stage_lines, " inputs",
                tiling_.split_k > 1 ? text(", each sum split in ", tiling_.split_k) : "", ", ",
                wgmma_shapes[tiling_.shape].teams, " teams a multiprocessor",
                wgmma_shapes[tiling_.shape].rounds ? ", operands rounded to 11 bits" : "");
  }

  [[nodiscard]] double seconds() const override { return tiling_.seconds; }
  [[nodiscard]] double pass_seconds(const Epilogue& epilogue) const override {
    // Stores hide some of the work, for as long as they last.
    constexpr double most_hidden_share = 0.16;
    constexpr double hidden_seconds = 0.8e-12;  // for each value
    const auto values = static_cast<double>(geometry_.output_shape().elements());
    const double hidden =
        epilogue.stores ? std::min(most_hidden_share * tiling_.seconds, values * hidden_seconds)
                        : 0;
    const bool scans_again =
        !epilogue.steps_by_channel || (epilogue.windows && epilogue.across != Across::nothing);
    return tiling_.seconds - hidden + values * value_seconds(epilogue, scans_again);
  }
  [[nodiscard]] int split_k() const override { return tiling_.split_k; }

  [[nodiscard]] SliceLayout slices() const override {
    const Strips& strips = tiling_.strips;
    return {.channel_blocks = geometry_.groups * tiling_.channel_parts,
            .voxel_blocks = tiling_.places * strips.runs_in_sample(),
            .box = {1, strips.grid.rows.divisor(), strips.pair * strips.width},
            .step = {1, strips.step.h, strips.step.w / strips.pair}};
  }

  [[nodiscard]] std::vector<std::byte> pack_on_host(
      std::span<const double> weights) const override {
    if (!packer_) packer_ = std::make_unique<WgmmaPacker>(geometry_, tiling_);
    return packer_->pack(weights);
  }

  void launch(const std::byte* packed, const Loader& input, const Program& program) const override {
    WgmmaArguments arguments{.tiling = tiling_,
                             .tables = packer_->tables_at(packed),
                             .input = input,
                             .loads_packets = loads_packets(input.tensor),
                             .epilogue = epilogue_of(program),
                             .pools_blocks = pools_blocks(program),
                             .program = program};
    if (arguments.epilogue == WgmmaEpilogue::direct)
      arguments.program.register_steps = program.steps;
    arguments.item_divider =
        ShortDivider(arguments.loads_packets ? tiling_.stage_lines : tiling_.positions.divisor());
    constexpr std::array launchers{launch_wgmma<0>, launch_wgmma<1>, launch_wgmma<2>,
                                   launch_wgmma<3>, launch_wgmma<4>};
    static_assert(launchers.size() == std::size(wgmma_shapes));
    launchers[tiling_.shape](label_, exec_, arguments);
  }

 private:
  [[nodiscard]] bool loads_packets(const TensorRef& input) const {
    const std::int64_t unit = input.storage == Storage::native ? 4 : 8;
    const std::int64_t starts = first_element(input) | input.n | input.d | input.h | input.w;
    return tiling_.lines_first && (starts | geometry_.in_channels) % unit == 0;
  }

  [[nodiscard]] bool pools_blocks(const Program& program) const {
    const Pooling& pooling = program.pooling;
    const Strips& strips = tiling_.strips;
    const auto is_whole = [](const Pooling::Axis& axis, int step, int extent) {
      return axis.size.divisor() % step == 0 && axis.outputs <= extent / axis.size.divisor();
    };
    return pooling.target.data && !program.store.data && program.across == Across::nothing &&
           program.steps == program.register_steps &&
           is_whole(pooling.h, strips.step.h, strips.output.h) &&
           is_whole(pooling.w, strips.step.w, strips.output.w);
  }

  [[nodiscard]] WgmmaEpilogue epilogue_of(const Program& program) const {
    if (program.pooling.target.data || !writes_directly(program)) return WgmmaEpilogue::sliced;
    const std::span steps(program.instructions, program.steps);
    const bool has_functions = wgmma_shapes[tiling_.shape].one_stage;
    const auto runs_on_sums = [&](const Instruction& step) {
      return suits_registers(step.op) || (step.op == Op::function && has_functions);
    };
    if (std::ranges::all_of(steps, runs_on_sums)) return WgmmaEpilogue::direct;
    const auto runs_later = [&](const Instruction& step) {
      const TensorRef& operand = step.operand;
      if (!step.reads_kept && !operand.varies_by_voxel()) return !is_line(step.op);
      const TensorRef& store = program.store;
      const bool lies_like_store = operand.d == store.d && operand.h == store.h &&
                                   operand.w == store.w && operand.c != 1 && operand.c <= INT32_MAX;
      return step.op <= Op::multiply && (step.reads_kept || lies_like_store);
    };
    return std::ranges::all_of(steps, runs_later) ? WgmmaEpilogue::stepped : WgmmaEpilogue::sliced;
  }

  [[nodiscard]] bool writes_directly(const Program& program) const {
    const TensorRef& store = program.store;
    // A column's offset shares an int with its flags.
    const Strips& strips = tiling_.strips;
    const TensorRef& target = program.across == Across::channels ? program.reduced : store;
    const int rows = strips.grid.rows.divisor();
    const Index3 last{strips.spans ? strips.output.d : 0, rows * strips.step.h,
                      strips.width * strips.step.w};
    if (store.c > INT32_MAX || target.offset(last) > INT32_MAX >> column_flag_bits) return false;
    if (program.across == Across::voxels) {
      return program.reducer == Reducer::exponentials ||
             (program.reducer == Reducer::moments && !program.needs_tiny_variance);
    }
    return program.across == Across::nothing ||
           (!store.data && program.reducer != Reducer::exponentials && tiling_.rows.pair == 1 &&
            tiling_.rows.slice_rows == warp_rows);
  }

  Kokkos::Cuda exec_;
  Geometry geometry_;
  WgmmaTiling tiling_;
  /// Made by the first `pack`, as the planner drops most engines unused.
  mutable std::unique_ptr<WgmmaPacker> packer_;
  std::string label_ = "voxfuse::convolve[wgmma]";
};

}  // namespace

Offer offer_wgmma(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem) {
  if (problem.type != ElementType::float32) return {.refusal = "it takes no float64"};
  if (problem.input.c > INT32_MAX) return {.refusal = "the input's channels lie too far apart"};
  const std::optional<WgmmaTiling> tiling = choose_wgmma_tiling(problem, gpu);
  if (!tiling) return {.refusal = "no such tile, with its halo and phases, fits team scratch"};
  return {.engine = std::make_unique<WgmmaEngine>(exec, problem.geometry, *tiling)};
}

}  // namespace voxfuse::detail::cuda
