#include "cuda/correlation/tiling.hpp"

#include <algorithm>

#include "engines/boxing.hpp"

namespace voxfuse::detail::cuda {
namespace {

class CorrelationTiler {
  using Tiling = MmaCorrelationTiling;
  static constexpr int teams_at_once = 2;  // so that one multiplies while the other stages

 public:
  CorrelationTiler(const Gpu& gpu, const CorrelationProblem& problem)
      : blocker_(problem.geometry, 1, Tiling::team_tiles),
        pieces_(are_halves(problem) ? 1 : 3 - int{problem.may_round}),
        slots_(gpu.multiprocessors * teams_at_once),
        // Each team costs the multiprocessor another kilobyte. The totals need 57 KB.
        room_(std::max(gpu.large_scratch_bytes / teams_at_once - 1024,
                       std::min(gpu.large_scratch_bytes, 64 << 10))) {}

  std::optional<Tiling> run() && {
    constexpr int most_voxels = 1024;
    for (int octets = blocker_.most_octets(); octets > 0; octets /= 2) {
      const Tiling shared{blocker_.with_channels(Tiling::team_rows / Tiling::octet, octets),
                          pieces_, 0};
      const Index3 all = blocker_.voxels();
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
  void consider(Tiling tiling, Index3 box) {
    if (!blocker_.set_box(tiling, box)) return;
    tiling.chains = divide_up(tiling.outputs.cells, Tiling::chain_voxels);
    tiling.outputs.pitch = tiling.chains * Tiling::chain_voxels;
    tiling.inputs.pitch = tiling.inputs.cells + 1;
    tiling.inputs.first = tiling.outputs.octets * tiling.outputs.pitch;
    tiling.piece_entries = tiling.inputs.first + tiling.inputs.octets * tiling.inputs.pitch;
    tiling.scratch_bytes =
        Tiling::header_bytes +
        std::max(tiling.pieces * tiling.piece_entries * Tiling::entry_bytes,
                 Tiling::team_rows * (tiling.columns() + 1) * int{sizeof(float)});
    if (tiling.scratch_bytes <= room_) consider_parts(tiling);
  }

  void consider_parts(Tiling tiling) {
    constexpr int most_waves = 4;
    constexpr double slowness = 2.3;            // of an H100, against these counts
    constexpr double cycles_for_a_column = 16;  // to store its totals, and to read them again
    const int most_boxes = Tiling::most_terms / tiling.chains * Tiling::most_terms;
    for (std::int64_t waves = 1; waves <= most_waves; ++waves) {
      if (!CorrelationBlocker::set_parts(tiling, waves * slots_, most_boxes)) return;
      tiling.cycles = slowness * static_cast<double>(divide_up(tiling.teams, slots_)) *
                      (divide_up(tiling.box_count, tiling.parts) * box_cycles(tiling) +
                       cycles_for_a_column * tiling.columns());
      if (!best_ || tiling.cycles < best_->cycles) best_ = tiling;
    }
  }

  /// From counts of instructions.
  static double box_cycles(const Tiling& tiling) {
    constexpr double for_a_product = 52;  // of two pieces, for a pair of tiles and a chain
    constexpr double for_a_chain = 100;
    constexpr double for_a_round = 900;  // of staging, which waits for memory
    constexpr double for_a_row = 4;      // short ones waste sectors, and conflict in banks
    const int pairs = divide_up(tiling.tile_count(), 2 * team_warps);
    const int products = tiling.pieces * (tiling.pieces + 1) / 2;
    double cycles = tiling.chains * (for_a_chain + for_a_product * pairs * products);
    for (const StagedFactor& factor : {tiling.outputs, tiling.inputs}) {
      cycles += for_a_round * divide_up(factor.pitch, Tiling::staged_at_once * gpu_team_size) *
                    divide_up(factor.octets, Tiling::staged_at_once) +
                for_a_row * factor.octets * factor.d.cells * factor.h.cells;
    }
    return cycles;
  }

  CorrelationBlocker blocker_;
  int pieces_;
  int slots_;
  int room_;
  std::optional<Tiling> best_;
};

}  // namespace

std::optional<MmaCorrelationTiling> tile_correlation(const Gpu& gpu,
                                                     const CorrelationProblem& problem) {
  if (!CorrelationBlocker::takes(problem)) return std::nullopt;
  return CorrelationTiler(gpu, problem).run();
}

}  // namespace voxfuse::detail::cuda
