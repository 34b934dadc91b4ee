// Follows the pipelined engine's tables and packed weights on the host, as its kernel does on a
// GPU.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "cuda/pipelined/packing.hpp"
#include "support/catch.hpp"

namespace voxfuse::detail::cuda::pipelined {
namespace {

/// An H100, and a GPU so small that teams have many items and no sum is split.
constexpr Gpu gpus[] = {{132, 48'064, 232'448, 2.5e12}, {2, 48'064, 232'448, 2.5e12}};

Problem drawn_layer(unsigned seed) {
  std::mt19937 dice(seed);
  const auto one_of = [&](std::initializer_list<int> values) {
    return values.begin()[dice() % values.size()];
  };
  Geometry geometry{.transposed = seed % 3 == 0,
                    .samples = one_of({1, 1, 1, 2, 0}),
                    .groups = one_of({1, 1, 1, 2}),
                    .in_channels = one_of({3, 8, 20, 33}),
                    .out_channels = one_of({2, 16, 24, 40, 70})};
  for (AxisGeometry& axis : geometry.axes) {
    axis = {.input = one_of({5, 6, 9}),
            .kernel = one_of({1, 2, 3, 3}),
            .stride = one_of({1, 1, 2}),
            .dilation = one_of({1, 1, 1, 2})};
    const int span = axis.dilation * (axis.kernel - 1) + 1;
    axis.padding = one_of({0, span / 2});
    axis.output = geometry.transposed ? (axis.input - 1) * axis.stride + span - 2 * axis.padding
                                      : (axis.input + 2 * axis.padding - span) / axis.stride + 1;
  }
  const bool channels_last = dice() % 2 == 0;
  return {.geometry = geometry,
          .type = ElementType::float32,
          .may_round = seed % 4 == 1,
          .may_split_k = true,
          .input = {.c = channels_last ? 1 : geometry.input().volume()},
          .stores_channels_last = channels_last};
}

/// Zero outside the volume.
double input_at(const Geometry& geometry, int sample, int channel, Index3 at) {
  const Index3 ends = geometry.input();
  if (std::min({at.d, at.h, at.w, ends.d - 1 - at.d, ends.h - 1 - at.h, ends.w - 1 - at.w}) < 0)
    return 0;
  return (sample * 5 + channel * 7 + at.d * 11 + at.h * 13 + at.w * 17) % 23 - 9.5;
}

std::int64_t output_index(const Geometry& geometry, int sample, int channel, Index3 at) {
  const Index3 ends = geometry.output();
  const std::int64_t volume =
      std::int64_t{sample} * geometry.groups * geometry.out_channels + channel;
  return ((volume * ends.d + at.d) * ends.h + at.h) * ends.w + at.w;
}

PackedAt place_of(Packed& packed) {
  packed.weights.resize(packed.weight_bytes);
  return {packed.tables.data(), packed.weights.data()};
}

bool takes(Packed& packed, const Weights& weights) {
  std::uint32_t misfit = 0;
  packed.write(weights, place_of(packed), &misfit);
  return misfit == 0;
}

class Walk {
 public:
  Walk(const Geometry& geometry, const Tiling& tiling, const std::vector<float>& weights)
      : geometry_(geometry),
        tiling_(tiling),
        plan_(tiling, geometry.in_channels),
        sums_(geometry.output_shape().elements()),
        visits_(sums_.size()) {
    const Weights given{.on_host = {}, .on_device = [&] { return weights.data(); }};
    packed_ = pack(Kokkos::DefaultHostExecutionSpace(), geometry, tiling, plan_, given);
    REQUIRE(takes(packed_, given));
    tables_ = tables_at(place_of(packed_), geometry, tiling);
    for (const Job& job : std::span(tables_.jobs, team_count(geometry, tiling))) run(job);
  }

  [[nodiscard]] const std::vector<double>& sums() const { return sums_; }
  [[nodiscard]] const std::vector<int>& visits() const { return visits_; }

 private:
  [[nodiscard]] int columns() const { return kernel_shapes[tiling_.shape].columns; }
  [[nodiscard]] int rows() const {
    return tiling_.kernel().consumers * tiling_.kernel().patches * patch_cells;
  }

  void run(const Job& job) {
    ring_.assign(
        tables_.first_chains + job.first_slot,
        tables_.first_chains + job.first_slot + std::min(job.chains, tiling_.weight_slots));
    slot_ = 0;
    for (int index = job.first_item; index < tiling_.items; index += job.teams) {
      const Item item = tiling_.tile.item(index);
      totals_.assign(static_cast<std::size_t>(rows()) * columns(), 0);
      const int steps = std::min(tiling_.tile.run_steps, job.steps - item.first_step);
      for (int step = 1 - tiling_.banks; step < steps; ++step) {
        for (int stage = 0; stage < job.stages; ++stage) {
          load(job, item, item.first_step + step, stage);
          while (add_chain(job)) {
          }
        }
        if (step >= 0) store(job, item, step);
        // Columns come first, so the banks move down together.
        totals_.erase(totals_.begin(), totals_.begin() + std::ssize(totals_) / tiling_.banks);
        totals_.resize(static_cast<std::size_t>(rows()) * columns());
      }
    }
  }

  void load(const Job& job, const Item& item, int step, int stage) {
    const Tile& tile = tiling_.tile;
    const int plane_stages = divide_up(job.channels, tiling_.stage_channels());
    const int plane =
        step * tile.input_step.d + job.first_plane + stage / plane_stages * job.plane_step;
    // What is not staged must reach no output.
    tile_.assign(tiling_.scratch.end / 2, NAN);
    for (int position = 0; position < tile.positions; ++position) {
      Index3 at = tile.source(item, position);
      if (tile.planes == 1) at.d = plane;
      for (int own = 0; own < tiling_.stage_channels(); ++own) {
        const int channel = stage % plane_stages * tiling_.stage_channels() + own;
        tile_[own / 8 * tiling_.scratch.line_bytes / 2 + position * 8 + own % 8] =
            channel < job.channels
                ? input_at(geometry_, item.sample, job.first_channel + channel, at)
                : 0;
      }
    }
  }

  /// Returns whether the stage has another.
  bool add_chain(const Job& job) {
    const auto* const header = reinterpret_cast<const ChainHeader*>(
        tables_.weights + job.weights + std::int64_t{ring_[slot_].start} * 16);
    if (job.chains > tiling_.weight_slots) ring_[slot_] = header->next[0];
    slot_ = (slot_ + 1) % ring_.size();
    const ChainControl control = header->control;
    const std::int64_t width = control.has(ChainControl::narrow) ? columns() / 2 : columns();
    for (int half = 0; control.has(finite) && half < 2 * control.steps(); ++half) {
      const std::uint32_t word = plan_.words()[control.first_word() + half / 2];
      const auto start = static_cast<int>((word & 0xffffU) + half % 2 * (word >> 16U));
      const auto* const lines = reinterpret_cast<const LineOfHalves*>(header + 1) +
                                (half / 2 * 2 * tiling_.parts() + half % 2) * width;
      for (int column = 0; column < width; ++column) {
        double weights[line_channels];
        for (int i = 0; i < line_channels; ++i) {
          const double lo =
              tiling_.splits ? static_cast<float>(lines[2 * width + column].halves[i]) : 0;
          weights[i] = std::ldexp(
              static_cast<float>(lines[column].halves[i]) + lo / (1 << lo_shift), header->exponent);
        }
        add_line(column, start, weights);
      }
    }
    return !control.has(ChainControl::ends_stage);
  }

  void add_line(int column, int start, const double (&weights)[line_channels]) {
    const Tile& tile = tiling_.tile;
    for (int row = 0; row < rows(); ++row) {
      const std::ptrdiff_t entry = start + tile.patch_starts[row / patch_cells] +
                                   row % patch_cells / 8 * tile.group_stride + row % 8;
      double& total = totals_[column * rows() + row];
      total = std::inner_product(weights, weights + line_channels, &tile_[entry * line_channels],
                                 total);
    }
  }

  void store(const Job& job, const Item& item, int step) {
    const Index3 by = geometry_.output_step();
    const Index3 ends = geometry_.output();
    const int block_columns = tiling_.block_units * unit_channels;
    for (int column = 0; column < block_columns; ++column) {
      const int index_in_block = column / unit_channels * unit_channels + channel_in_column(column);
      const int number = job.block * block_columns + index_in_block;
      const Strand& strand = tables_.strands[number / strand_channels];
      const int channel = number % strand_channels;
      const double unscale = std::ldexp(1.0, tables_.rows[number].exponent - top_exponent);
      const Index3 phase = strand.phase.offset;
      for (int row = 0; (strand.gaps & no_channel << channel) == 0 && row < rows(); ++row) {
        const Index3 cell = tiling_.tile.cell(item, row / patch_cells, row % patch_cells);
        const Index3 at{(item.origin.d + step + cell.d) * by.d + phase.d,
                        (item.origin.h + cell.h) * by.h + phase.h,
                        (item.origin.w + cell.w) * by.w + phase.w};
        if (!tiling_.tile.holds(cell) || at.d >= ends.d || at.h >= ends.h || at.w >= ends.w)
          continue;
        const std::int64_t index =
            output_index(geometry_, item.sample, strand.first_channel + channel, at);
        sums_.at(index) += totals_[column * rows() + row] * unscale;
        ++visits_[index];
      }
    }
  }

  const Geometry& geometry_;
  const Tiling& tiling_;
  ChainPlan plan_;
  Packed packed_;
  Tables tables_{};
  std::vector<ChainSpan> ring_;
  std::size_t slot_ = 0;
  std::vector<double> tile_;
  std::vector<double> totals_;  ///< [column][row]
  std::vector<double> sums_;
  std::vector<int> visits_;
};

/// The outputs that miss the definition by more than `bound` times the magnitudes of their terms.
int count_wrong(const Geometry& geometry, const std::vector<float>& weights,
                const std::vector<double>& sums, double bound) {
  const auto source = [&](int axis, int output, int tap) {
    const AxisGeometry& own = geometry.axes[axis];
    if (!geometry.transposed) return output * own.stride - own.padding + tap * own.dilation;
    const int spread = output + own.padding - tap * own.dilation;
    return spread % own.stride == 0 ? spread / own.stride : -1;
  };
  int wrong = 0;
  for (int index = 0; index < std::ssize(sums); ++index) {
    const auto voxels = static_cast<int>(geometry.output().volume());
    const Index3 at = RowMajor(geometry.output()).cell(index % voxels);
    const int out = index / voxels % geometry.out_channels;
    const int group = index / voxels / geometry.out_channels % geometry.groups;
    const int sample = index / voxels / geometry.out_channels / geometry.groups;
    double sum = 0;
    double magnitude = 0;
    for (int number = 0; number < geometry.kernel().volume(); ++number) {
      const Index3 tap = RowMajor(geometry.kernel()).cell(number);
      const Index3 from{source(0, at.d, tap.d), source(1, at.h, tap.h), source(2, at.w, tap.w)};
      for (int in = 0; in < geometry.in_channels; ++in) {
        const double term = weights[geometry.weight_index(group, out, in, tap)] *
                            input_at(geometry, sample, group * geometry.in_channels + in, from);
        sum += term;
        magnitude += std::abs(term);
      }
    }
    wrong += std::abs(sums[index] - sum) <= bound * magnitude ? 0 : 1;
  }
  return wrong;
}

TEST_CASE("The pipelined engine's tables give the convolution", "[cuda_tiling]") {
  const unsigned seed = GENERATE(range(0U, 48U));
  CAPTURE(seed);
  const Problem problem = drawn_layer(seed);
  const Geometry& geometry = problem.geometry;
  const Gpu& gpu = gpus[seed / 2 % 2];
  const std::optional<Tiling> chosen = choose_tiling(problem, gpu);
  REQUIRE(chosen);
  const Tiling tiling = chosen.value_or(Tiling{});
  CHECK(tiling.scratch.end <= gpu.large_scratch_bytes);

  // Where one tap's weights are all tiny, outputs at the edge have no others.
  std::mt19937 dice(seed);
  std::vector<float> weights(geometry.kernel().volume() * geometry.groups * geometry.in_channels *
                             geometry.out_channels);
  for (std::size_t index = 0; index < weights.size(); ++index) {
    const bool is_tiny = seed % 5 == 0 && index % geometry.kernel().volume() != 0;
    weights[index] = std::normal_distribution<float>()(dice) * (is_tiny ? 1e-20F : 1);
  }
  const Walk walk(geometry, tiling, weights);
  CHECK(std::ranges::count(walk.visits(), tiling.split_k) == std::ssize(walk.visits()));
  CHECK(count_wrong(geometry, weights, walk.sums(), tiling.splits ? 3e-7 : 5e-4) == 0);
}

TEST_CASE("New weights go over the old, unless some are odd", "[cuda_tiling]") {
  const Problem problem = drawn_layer(1);
  const Geometry& geometry = problem.geometry;
  const Tiling tiling = choose_tiling(problem, gpus[0]).value_or(Tiling{});
  REQUIRE(tiling.columns);
  const ChainPlan plan(tiling, geometry.in_channels);
  std::vector<float> weights(
      geometry.kernel().volume() * geometry.groups * geometry.in_channels * geometry.out_channels,
      1);
  const Weights given{
      .on_host = {}, .on_device = [&] { return weights.data(); }, .least_bias = 0.5};
  const auto packed_anew = [&] {
    Packed packed = pack(Kokkos::DefaultHostExecutionSpace(), geometry, tiling, plan, given);
    REQUIRE(takes(packed, given));
    return packed;
  };
  Packed old = packed_anew();
  std::iota(weights.begin(), weights.end(), -100.5F);
  CHECK(takes(old, given));
  CHECK(old.tables == packed_anew().tables);
  CHECK(old.weights == packed_anew().weights);
  weights[3] = GENERATE(1e-20F, HUGE_VALF);
  CHECK_FALSE(takes(old, given));
}

}  // namespace
}  // namespace voxfuse::detail::cuda::pipelined
