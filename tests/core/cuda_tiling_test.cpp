// The tiles that the tensor-core engines choose must fit scratch and cover each output once. The
// choosers are host code, so this needs no GPU.
#include <algorithm>
#include <random>
#include <vector>

#include "cuda/banded/tiling.hpp"
#include "cuda/correlation/tiling.hpp"
#include "cuda/mma/tiling.hpp"
#include "cuda/pipelined_correlation/tiling.hpp"
#include "cuda/thin/tiling.hpp"
#include "support/catch.hpp"

namespace voxfuse::detail::cuda {
namespace {

/// An H100, and a GPU with few multiprocessors and less scratch.
constexpr Gpu tested_gpus[] = {{132, 48'064}, {20, 41'000}};

Problem drawn_problem(unsigned seed) {
  std::mt19937 dice(seed);
  const auto one_of = [&](std::initializer_list<int> values) {
    return values.begin()[dice() % values.size()];
  };
  const bool is_depthwise = seed % 4 == 0;
  const bool is_plain = seed % 4 < 2;
  Geometry geometry{.transposed = seed % 4 == 3,
                    .samples = one_of({1, 3}),
                    .groups = is_depthwise ? 6 : one_of({1, 1, 2}),
                    .in_channels = is_depthwise ? 1 : one_of({1, 3, 4, 16, 20, 96}),
                    .out_channels = is_depthwise ? 1 : one_of({2, 16, 24, 72})};
  const int cube = is_depthwise ? one_of({3, 5}) : 3;
  for (AxisGeometry& axis : geometry.axes) {
    axis = {.input = one_of({7, 8, 19, 34}),
            .kernel = is_plain ? cube : one_of({1, 2, 3, 5}),
            .stride = is_plain ? 1 : one_of({1, 2, 2, 3})};
    axis.padding = one_of({0, axis.kernel / 2});
    axis.output = geometry.transposed
                      ? (axis.input - 1) * axis.stride + axis.kernel - 2 * axis.padding
                      : (axis.input + 2 * axis.padding - axis.kernel) / axis.stride + 1;
  }
  const Index3 input = geometry.input();
  const std::int64_t channels = std::int64_t{geometry.groups} * geometry.in_channels;
  const std::int64_t plane = std::int64_t{input.h} * input.w;
  const int window = one_of({1, 1, 2});
  return {.geometry = geometry,
          .type = ElementType::float32,
          .demands = {.window = {window, window, window}, .whole_rows = seed % 7 == 6},
          .may_round = dice() % 2 == 0,
          .may_split_k = true,
          .input = {nullptr, channels * input.volume(), input.volume(), plane, input.w, 1}};
}

/// Counts the channels that are computed of each voxel of one group and sample.
class Coverage {
 public:
  explicit Coverage(const Geometry& geometry)
      : extents_(geometry.output()), channels_(geometry.out_channels), counts_(extents_.volume()) {}

  void add(const VoxelRun& run, int first_channel, int channels) {
    for (int column = 0; column < run.columns; ++column) {
      if (run.holds(run.cell(column)))
        add(run.voxel(run.cell(column)), std::clamp(channels_ - first_channel, 0, channels));
    }
  }

  /// Boxes of equal size, of which the last along each axis are cut short.
  void add(const RowMajor& grid, int boxes, Index3 box, int channels) {
    const RowMajor cells(box);
    for (int number = 0; number < boxes * box.volume(); ++number) {
      const Index3 at = grid.cell(number % boxes);
      const Index3 in = cells.cell(number / boxes);
      const Index3 voxel{at.d * box.d + in.d, at.h * box.h + in.h, at.w * box.w + in.w};
      if (holds(voxel)) add(voxel, std::min(channels, channels_));
    }
  }

  [[nodiscard]] bool is_exact() const {
    return strays_ == 0 && std::ranges::count(counts_, channels_) == std::ssize(counts_);
  }

 private:
  [[nodiscard]] bool holds(Index3 voxel) const {
    return voxel.d < extents_.d && voxel.h < extents_.h && voxel.w < extents_.w;
  }
  void add(Index3 voxel, int channels) {
    (holds(voxel) ? counts_[(voxel.d * extents_.h + voxel.h) * extents_.w + voxel.w] : strays_) +=
        channels;
  }

  Index3 extents_;
  int channels_;
  std::vector<int> counts_;
  int strays_ = 0;
};

/// `check(problem, gpu, coverage)` says whether the engine takes the problem. Returns how often.
template <class Check>
int count_taken(const Check& check) {
  int taken = 0;
  for (unsigned seed = 0; seed < 120; ++seed) {
    INFO("seed " << seed);
    const Problem problem = drawn_problem(seed);
    Coverage coverage(problem.geometry);
    if (!check(problem, tested_gpus[seed / 4 % 2], coverage)) continue;
    CHECK(coverage.is_exact());
    ++taken;
  }
  return taken;
}

TEST_CASE("The tiles of mma", "[cuda_tiling]") {
  const auto check = [](const Problem& problem, const Gpu& gpu, Coverage& coverage) {
    const std::optional<MmaTilings> both = choose_mma_tiling(problem, gpu);
    if (!both) return false;
    const MmaTiling& tiling = both->sliced;
    CHECK(tiling.scratch_bytes <= gpu.scratch_bytes);
    CHECK(both->direct.value_or(tiling).scratch_bytes <= gpu.scratch_bytes);
    const int team_channels = tiling.team_blocks * tiling.channel_warps * MmaTiling::warp_channels;
    const int copies = problem.geometry.samples * problem.geometry.groups;
    const Boxes& boxes = tiling.boxes;
    for (int team = 0; team < tiling.teams / copies; ++team) {
      int number = team;
      const Index3 first = boxes.peel(number);
      for (Index3 box = first; box.d < boxes.stack_end(first); ++box.d) {
        for (int phase = 0; phase < boxes.phases.volume(); ++phase)
          coverage.add(boxes.run(box, RowMajor(boxes.phases).cell(phase)), number * team_channels,
                       team_channels);
      }
    }
    return true;
  };
  CHECK(count_taken(check) > 80);
}

TEST_CASE("The tiles of thin", "[cuda_tiling]") {
  const auto check = [](const Problem& problem, const Gpu& gpu, Coverage& coverage) {
    const auto tiling =
        thin_refusal(problem).empty() ? choose_thin_tiling(problem, gpu) : std::nullopt;
    if (!tiling) return false;
    CHECK(ThinTiling::scratch_bytes <= gpu.scratch_bytes);
    CHECK(tiling->entries <= ThinTiling::max_entries);
    CHECK(tiling->box.d + ThinTiling::kernel_planes - 1 <= ThinTiling::tile_planes);
    coverage.add(tiling->boxes, tiling->box_count.divisor(), tiling->box,
                 tiling->blocks * ThinTiling::block_channels);
    return true;
  };
  CHECK(count_taken(check) > 15);
}

TEST_CASE("The tiles of banded", "[cuda_tiling]") {
  const auto check = [](const Problem& problem, const Gpu& gpu, Coverage& coverage) {
    const auto tiling =
        banded_refusal(problem).empty() ? choose_banded_tiling(problem, gpu) : std::nullopt;
    if (!tiling) return false;
    const int boxes = tiling->box_count.divisor();
    const Geometry& geometry = problem.geometry;
    CHECK(tiling->warps == boxes * geometry.samples * geometry.groups * geometry.out_channels);
    coverage.add(tiling->boxes, boxes, {tiling->stack, BandedTiling::square, BandedTiling::square},
                 geometry.out_channels);
    return true;
  };
  CHECK(count_taken(check) > 10);
}

void check_runs(const StagedRuns& runs, const AxisGeometry& axis, int voxels) {
  constexpr int origin = 5;
  for (int tap = 0; tap < axis.kernel; ++tap) {
    for (const int voxel : {0, voxels - 1}) {
      const int cell = runs.cell_of(tap) + voxel;
      CHECK(cell < runs.cells);
      CHECK(runs.position_of(cell, origin) ==
            (origin + voxel) * axis.stride + tap * axis.dilation - axis.padding);
    }
  }
}

TEST_CASE("The tiles of a weight's gradient", "[cuda_tiling]") {
  using Tiling = MmaCorrelationTiling;
  for (unsigned seed = 0; seed < 200; ++seed) {
    INFO(seed);
    Geometry geometry = drawn_problem(seed).geometry;
    geometry.transposed = false;
    geometry.axes[seed % 3].dilation = seed % 5 == 0 ? 12 : 1;
    const ElementType type = seed % 3 == 0 ? ElementType::float16 : ElementType::float32;
    const Gpu gpu{132, 48'064, seed % 2 == 0 ? 232'448 : 101'376};
    const Tiling tiling =  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it may throw
        tile_correlation(gpu, {geometry, ElementType::float32, seed % 7 == 0, type, type}).value();
    CHECK(tiling.scratch_bytes <= gpu.large_scratch_bytes);
    CHECK(tiling.columns() <= Tiling::team_tiles * Tiling::octet);
    CHECK(tiling.team_taps.divisor() * tiling.tap_blocks.divisor() >= geometry.kernel().volume());
    CHECK(tiling.octet_blocks.divisor() * tiling.inputs.octets * Tiling::octet >=
          tiling.bundled * geometry.in_channels);
    CHECK(tiling.parts <= tiling.box_count);
    check_runs(tiling.inputs.d, geometry.axes[0], tiling.box.d);
    check_runs(tiling.inputs.h, geometry.axes[1], tiling.box.h);
    check_runs(tiling.inputs.w, geometry.axes[2], tiling.box.w);
  }
}

/// The kernel finds each step by adding shifts.
bool has_even_steps(const pipelined_correlation::Tiling& tiling) {
  using namespace pipelined_correlation;
  const StagedFactor& outputs = tiling.outputs;
  for (int step = 0; step < tiling.step_count; ++step) {
    const Index3 first = outputs.numbering.cell(step * step_voxels);
    int input = tiling.inputs.number_of(first) * Tiling::entry_bytes;
    int output = first.d * outputs.octets * outputs.pitch + first.h * tiling.box.w + first.w;
    for (int power = 0; power < 3; ++power) {
      const int times = power < 2 ? step >> power & 1 : step / steps_at_once;
      input -= times * tiling.shifts[power].input_bytes;
      output -= times * tiling.shifts[power].output_entries;
    }
    if (input != 0 || output != 0) return false;
  }
  return tiling.step_count * step_voxels == tiling.box.volume();
}

TEST_CASE("The tiles of a weight's gradient on Hopper", "[cuda_tiling]") {
  using namespace pipelined_correlation;
  const Gpu gpu{132, 48'064, 232'448};
  for (unsigned seed = 0; seed < 40; ++seed) {
    INFO(seed);
    Geometry geometry = drawn_problem(seed).geometry;
    geometry.transposed = false;
    const ElementType type = seed % 3 == 0 ? ElementType::float16 : ElementType::float32;
    int count = 0;
    int wrong = 0;
    for_each_tiling(
        gpu, {geometry, ElementType::float32, false, type, type}, [&](const Tiling& one) {
          ++count;
          const int banks = one.banks.divisor();
          const bool fits = one.scratch_bytes <= gpu.large_scratch_bytes && one.slots >= 2 &&
                            one.products() <= consumers * held_products(one.units) &&
                            one.outputs.octets * banks <= 2 * one.units;
          const bool covers =
              one.team_taps.divisor() * one.tap_blocks.divisor() * banks >= one.weight_taps &&
              one.parts >= 1 && one.parts <= one.box_count;
          wrong += fits && covers && has_even_steps(one) ? 0 : 1;
        });
    CHECK(count > 0);
    CHECK(wrong == 0);
  }
}

}  // namespace
}  // namespace voxfuse::detail::cuda
