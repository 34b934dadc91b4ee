// The engine for layers with few input channels and short tails, on Ampere and later.
#include "common/text.hpp"
#include "cuda/engines.hpp"
#include "cuda/thin/arguments.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda {
namespace {

/// From 0 if stores fill whole sectors to 1 if values go alone, for an output laid out like the
/// input.
double scattering_of(const Problem& problem, const ThinTiling& tiling) {
  constexpr double in_packets = 0.4;
  if (problem.input.c == 1 && tiling.in_channels > 1) {
    if (tiling.out_channels % 2 != 0) return 1;
    return tiling.out_channels % 8 == 0 ? 0 : in_packets;
  }
  if (!tiling.has_whole_quads(tiling.output.w)) return 1;
  return tiling.output.w % 8 == 0 && tiling.box.w % 8 == 0 ? 0 : in_packets;
}

class ThinEngine final : public HostPackedEngine {
 public:
  ThinEngine(const Kokkos::Cuda& exec, const Problem& problem, const ThinTiling& tiling)
      : exec_(exec),
        geometry_(problem.geometry),
        tiling_(tiling),
        scattering_(scattering_of(problem, tiling)) {}

  [[nodiscard]] std::string describe_tile() const override {
    const Index3 box = tiling_.box;
    return text(tiling_.blocks, " block(s) of ", ThinTiling::block_channels, " channels x (", box.d,
                ", ", box.h, ", ", box.w, ") voxels, ", tiling_.terms, " terms a plane",
                tiling_.rounds ? ", operands rounded to 11 bits" : "");
  }

  [[nodiscard]] double seconds() const override { return without_tail * tiling_.seconds; }

  [[nodiscard]] double pass_seconds(const Epilogue& epilogue) const override {
    const auto values = static_cast<double>(geometry_.output_shape().elements());
    return seconds() + (epilogue.stores ? scattering_ * values * Gpu::lone_store_seconds : 0);
  }

  [[nodiscard]] std::string refusal_of(const Epilogue& epilogue) const override {
    if (!epilogue.steps_by_channel) return "its steps take no operands that vary by voxel";
    const bool reduces = epilogue.across != Across::nothing;
    const bool pools = epilogue.windows.has_value();
    if ((epilogue.stores ? 1 : 0) + (reduces ? 1 : 0) + (pools ? 1 : 0) > 1) {
      return "it cannot store an intermediate, or pool, in a pass that reduces";
    }
    const Index3 output = tiling_.output;
    if (pools && *epilogue.windows != Index3{output.d / 2, output.h / 2, output.w / 2}) {
      return "it pools only whole windows";
    }
    const bool takes_reducer = epilogue.across == Across::voxels
                                   ? epilogue.reducer == Reducer::moments
                                   : epilogue.reducer <= Reducer::min;
    return reduces && !takes_reducer ? "it has no such reduction" : "";
  }

  [[nodiscard]] bool writes_results_once() const override { return true; }

  [[nodiscard]] SliceLayout slices() const override {
    return {.channel_blocks = geometry_.groups * tiling_.blocks,
            .voxel_blocks = tiling_.box_count.divisor() * team_warps,
            .box = tiling_.box,
            .step = {1, 1, 1}};
  }

  [[nodiscard]] std::vector<std::byte> tables() const override {
    return term_offsets(tiling_, geometry_);
  }
  [[nodiscard]] std::vector<std::byte> pack_on_host(
      std::span<const double> weights) const override {
    return cuda::pack(tiling_, geometry_, weights);
  }

  void launch(PackedAt packed, const Loader& input, const Program& program) const override {
    const ThinArguments arguments{.tiling = tiling_,
                                  .tables = tables_at(tiling_, geometry_, packed),
                                  .input = input,
                                  .epilogue = epilogue_of(program),
                                  .stores_pairs = stores_pairs(program.store),
                                  .program = program};
    (tiling_.rounds ? launch_thin<true> : launch_thin<false>)(label_, exec_, arguments);
  }

 private:
  static constexpr double without_tail = 0.6;

  /// The bits of the offsets at which planes begin.
  static std::int64_t plane_starts(const TensorRef& store) {
    return first_element(store) | store.n | store.d;
  }

  [[nodiscard]] bool stores_pairs(const TensorRef& store) const {
    return store.c == 1 &&
           (plane_starts(store) | store.h | store.w | tiling_.out_channels) % 2 == 0;
  }

  [[nodiscard]] ThinEpilogue epilogue_of(const Program& program) const {
    if (program.pooling.target.data) return ThinEpilogue::pool;
    if (program.across == Across::channels) return ThinEpilogue::channels;
    if (program.across == Across::voxels) return ThinEpilogue::moments;
    const TensorRef& store = program.store;
    const bool has_quads = store.w == 1 && (plane_starts(store) | store.c) % 4 == 0;
    return has_quads && tiling_.has_whole_quads(store.h) ? ThinEpilogue::quads
                                                         : ThinEpilogue::voxels;
  }

  Kokkos::Cuda exec_;
  Geometry geometry_;
  ThinTiling tiling_;
  double scattering_;
  std::string label_ = "voxfuse::convolve[thin]";
};

}  // namespace

Offer offer_thin(const Kokkos::Cuda& exec, const Gpu& gpu, const Problem& problem) {
  if (std::string reason = thin_refusal(problem); !reason.empty()) return {.refusal = reason};
  const std::optional<ThinTiling> tiling = choose_thin_tiling(problem, gpu);
  if (!tiling) return {.refusal = "its halo is too wide, or it would need too many teams"};
  return {.engine = std::make_unique<ThinEngine>(exec, problem, *tiling)};
}

}  // namespace voxfuse::detail::cuda
