#include "cuda/correlation/tiling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engines/boxing.hpp"

namespace voxfuse::detail::cuda {
namespace {

class CorrelationTiler {
  using Tiling = MmaCorrelationTiling;
  static constexpr int teams_at_once = 2;  // so that one multiplies while the other stages

 public:
  CorrelationTiler(const Gpu& gpu, const CorrelationProblem& problem)
      : geometry_(problem.geometry),
        slots_(gpu.multiprocessors * teams_at_once),
        // Each team costs the multiprocessor another kilobyte. The totals need 57 KB.
        room_(std::max(gpu.large_scratch_bytes / teams_at_once - 1024,
                       std::min(gpu.large_scratch_bytes, 64 << 10))) {
    const bool are_halves = problem.outputs == problem.inputs && size_of(problem.inputs) == 2;
    const int rounded_pieces = problem.may_round ? 2 : 3;
    base_.pieces = are_halves ? 1 : rounded_pieces;
    base_.groups = geometry_.groups;
    base_.out_channels = Divider(geometry_.out_channels);
    base_.in_channels = Divider(geometry_.in_channels);
    base_.kernel = RowMajor(geometry_.kernel());
    base_.taps = static_cast<int>(geometry_.kernel().volume());
    base_.team_taps = Divider(even_part(base_.taps, Tiling::team_tiles, 1));
    base_.tap_blocks = Divider(divide_up(base_.taps, base_.team_taps.divisor()));
  }

  std::optional<Tiling> run() && {
    constexpr int most_voxels = 1024;
    for (int octets = Tiling::team_tiles / base_.team_taps.divisor(); octets > 0; octets /= 2) {
      const Tiling shared = with_channels(octets);
      const Index3 all = geometry_.output();
      for (int w = 1; w < 2 * std::min(all.w, most_voxels); w *= 2) {
        for (int h = 1; h < 2 * all.h && h * w <= most_voxels; h *= 2) {
          for (int d = 1; d < 2 * all.d && d * h * w <= most_voxels; d *= 2)
            consider(shared, {even_part(all.d, d, 1), even_part(all.h, h, 1), std::min(all.w, w)});
        }
      }
    }
    return best_;
  }

 private:
  [[nodiscard]] Tiling with_channels(int most_octets) const {
    Tiling tiling = base_;
    tiling.bundled = std::clamp(std::min(Tiling::team_rows / geometry_.out_channels,
                                         most_octets * Tiling::octet / geometry_.in_channels),
                                1, geometry_.groups);
    const int rows = tiling.bundled * geometry_.out_channels;
    const int octets = divide_up(tiling.bundled * geometry_.in_channels, Tiling::octet);
    tiling.outputs.octets = divide_up(std::min(rows, Tiling::team_rows), Tiling::octet);
    tiling.inputs.octets = even_part(octets, most_octets, 1);
    tiling.octet_blocks = Divider(divide_up(octets, tiling.inputs.octets));
    tiling.row_blocks = Divider(divide_up(rows, Tiling::team_rows));
    tiling.bundles = Divider(divide_up(geometry_.groups, tiling.bundled));
    return tiling;
  }

  /// Past the room, it has just enough cells to be refused.
  [[nodiscard]] StagedRuns runs_along(const AxisGeometry& axis, int voxels) const {
    const int reach = (axis.kernel - 1) * axis.dilation;
    const int length = voxels + reach / axis.stride;
    const std::int64_t by_phase = std::int64_t{std::min(axis.stride, reach + 1)} * length;
    const std::int64_t cells = std::min(by_phase, std::int64_t{axis.kernel} * voxels);
    return {Divider(axis.stride),
            axis.dilation,
            axis.padding,
            cells == by_phase,
            Divider(cells == by_phase ? length : voxels),
            static_cast<int>(std::min<std::int64_t>(cells, room_))};
  }

  void lay_out(StagedFactor& factor, const std::array<AxisGeometry, 3>& axes, Index3 box) const {
    factor.d = runs_along(axes[0], box.d);
    factor.h = runs_along(axes[1], box.h);
    factor.w = runs_along(axes[2], box.w);
    const Index3 cells{factor.d.cells, factor.h.cells, factor.w.cells};
    factor.numbering = RowMajor(cells);
    factor.cells = static_cast<int>(std::min<std::int64_t>(cells.volume(), room_));
  }

  void consider(Tiling tiling, Index3 box) {
    lay_out(tiling.outputs, {}, box);
    lay_out(tiling.inputs, geometry_.axes, box);
    tiling.chains = divide_up(tiling.outputs.cells, Tiling::chain_voxels);
    tiling.outputs.pitch = tiling.chains * Tiling::chain_voxels;
    tiling.inputs.pitch = tiling.inputs.cells + 1;
    tiling.inputs.first = tiling.outputs.octets * tiling.outputs.pitch;
    tiling.piece_entries = tiling.inputs.first + tiling.inputs.octets * tiling.inputs.pitch;
    tiling.scratch_bytes =
        Tiling::header_bytes +
        std::max(tiling.pieces * tiling.piece_entries * Tiling::entry_bytes,
                 Tiling::team_rows * (tiling.columns() + 1) * int{sizeof(float)});
    const Index3 boxes = cells_of(geometry_.output(), box);
    const std::int64_t box_count = boxes.volume() * geometry_.samples;
    if (tiling.scratch_bytes > room_ || box_count > std::numeric_limits<int>::max()) return;
    tiling.box = box;
    tiling.boxes = RowMajor(boxes);
    tiling.sample_boxes = Divider(static_cast<int>(boxes.volume()));
    tiling.box_count = static_cast<int>(box_count);
    consider_parts(tiling);
  }

  void consider_parts(Tiling tiling) {
    constexpr int most_waves = 4;
    constexpr double cycles_for_a_column = 16;  // to store its totals, and to read them again
    const std::int64_t blocks = std::int64_t{tiling.bundles.divisor()} *
                                tiling.row_blocks.divisor() * tiling.octet_blocks.divisor() *
                                tiling.tap_blocks.divisor();
    const int most_boxes = Tiling::most_terms / tiling.chains * Tiling::most_terms;
    for (std::int64_t waves = 1; waves <= most_waves; ++waves) {
      tiling.parts = static_cast<int>(std::clamp<std::int64_t>(
          waves * slots_ / blocks, divide_up(tiling.box_count, most_boxes), tiling.box_count));
      const std::int64_t teams = blocks * tiling.parts;
      const double cycles = static_cast<double>(divide_up(teams, slots_)) *
                            (divide_up(tiling.box_count, tiling.parts) * box_cycles(tiling) +
                             cycles_for_a_column * tiling.columns());
      if (teams > std::numeric_limits<int>::max() || cycles >= fewest_cycles_) continue;
      tiling.teams = static_cast<int>(teams);
      best_ = tiling;
      fewest_cycles_ = cycles;
    }
  }

  /// From counts of instructions; they are not fitted to times.
  static double box_cycles(const Tiling& tiling) {
    constexpr double for_a_product = 52;  // of two pieces, for a pair of tiles and a chain
    constexpr double for_a_chain = 100;
    constexpr double for_a_round = 900;  // of staging, which waits for memory
    constexpr double for_a_row = 4;      // short ones waste sectors, and conflict in banks
    const int pairs = divide_up(tiling.inputs.octets * tiling.team_taps.divisor(), 2 * team_warps);
    const int products = tiling.pieces * (tiling.pieces + 1) / 2;
    double cycles = tiling.chains * (for_a_chain + for_a_product * pairs * products);
    for (const StagedFactor& factor : {tiling.outputs, tiling.inputs}) {
      cycles += for_a_round * divide_up(factor.pitch, Tiling::staged_at_once * gpu_team_size) *
                    divide_up(factor.octets, Tiling::staged_at_once) +
                for_a_row * factor.octets * factor.d.cells * factor.h.cells;
    }
    return cycles;
  }

  Geometry geometry_;
  int slots_;
  int room_;
  Tiling base_{};
  std::optional<Tiling> best_;
  double fewest_cycles_ = INFINITY;
};

}  // namespace

std::optional<MmaCorrelationTiling> tile_correlation(const Gpu& gpu,
                                                     const CorrelationProblem& problem) {
  // A last box reaches past the outputs, and its positions must still fit an int.
  const auto reaches_too_far = [](const AxisGeometry& axis) {
    return 2.0 * axis.output * axis.stride + 1.0 * axis.kernel * axis.dilation > 1 << 30;
  };
  if (problem.arithmetic != ElementType::float32 ||
      std::ranges::any_of(problem.geometry.axes, reaches_too_far)) {
    return std::nullopt;
  }
  return CorrelationTiler(gpu, problem).run();
}

}  // namespace voxfuse::detail::cuda
