// Packs the weights where they are used: it finds each channel's scale, and writes all chains. Only
// odd weights change the tables, so new weights mostly go straight over the old.
#pragma once

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <functional>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "cuda/pipelined/tables.hpp"

namespace voxfuse::detail::cuda::pipelined {

/// A team for each row.
struct FindLargest {
  WeightReader reader;
  Divider taps;

  template <class Team>
  KOKKOS_FUNCTION void operator()(const Team& team) const {
    WeightRow& row = reader.rows[team.league_rank()];
    if (row.first < 0) return;
    const float* const first = reader.weights + row.first;
    constexpr int at_once = 8;
    const int count = reader.in_channels * taps.divisor();
    std::uint32_t largest = 0;
    Kokkos::parallel_reduce(
        Kokkos::TeamThreadRange(team, divide_up(count, at_once)),
        [&](int item, std::uint32_t& own) {
          std::uint32_t sizes[at_once];
          for (int i = 0; i < at_once; ++i) {
            const Division at = taps(lesser(item + i * divide_up(count, at_once), count - 1));
            sizes[i] = same_bits<std::uint32_t>(
                           first[at.quotient * reader.channel_stride + at.remainder]) &
                       ~float_sign;
          }
          for (const std::uint32_t size : sizes) {
            if (size > own && size < float_infinity) own = size;
          }
        },
        Kokkos::Max<std::uint32_t>(largest));
    if (team.team_rank() == 0)
      row.largest = largest > 0 ? exponent_of(same_bits<float>(largest)) : WeightRow::all_zero;
  }
};

/// A thread for each row.
struct ChooseScales {
  WeightRow* rows;
  BlockScale* scales;
  int block_rows;
  int ample_margin;  ///< over the exponent of the largest weight

  /// Totals are kept as if each channel's largest weight had a common exponent. It is one of
  /// theirs, so that totals leave float's range only where results do, unless it is too small to
  /// overflow.
  KOKKOS_FUNCTION void operator()(std::int64_t index) const {
    constexpr int harmless = -8;
    constexpr int widest_gap = 100;  // so that what is left to undo is a float
    constexpr int least_left = -120;
    const WeightRow* const block = rows + index / block_rows * block_rows;
    int least = INT_MAX;
    int greatest = WeightRow::all_zero;
    for (int row = 0; row < block_rows; ++row) {
      if (block[row].largest == WeightRow::all_zero) continue;
      least = lesser(least, block[row].largest);
      greatest = greater(greatest, block[row].largest);
    }
    if (greatest == WeightRow::all_zero) least = greatest = 0;
    const int common = greater(greater(least, lesser(greatest, harmless)), greatest - widest_gap);
    WeightRow& own = rows[index];
    own.exponent =
        own.largest == WeightRow::all_zero ? common : greater(own.largest, common + least_left);
    if (&own == block)
      scales[index / block_rows] = {common - top_exponent, greatest + ample_margin};
  }
};

/// A thread for each line of each chain, as if each were as large as any can be.
struct WriteCopies {
  WeightReader reader;
  const ChainCopy* copies;
  int halves;
  int columns;
  std::uint32_t* oddities;  ///< of each source, as far as they are known
  std::uint32_t* misfit;    ///< is set if there are others; if it is null, they are added
  std::byte* packed;

  KOKKOS_FUNCTION void operator()(std::int64_t index) const {
    const ChainCopy& copy = copies[index / columns / halves];
    // Neighbouring halves are mostly neighbouring taps.
    const auto half = static_cast<int>(index % halves);
    const auto column = static_cast<int>(index / halves % columns);
    if (half >= 2 * copy.source.steps || column >= copy.source.columns) return;
    const std::uint32_t odd = reader.write_line(copy, half, column, packed);
    if (odd == 0) return;
    std::uint32_t* const known = oddities + copy.header.source;
    if (!misfit) {
      Kokkos::atomic_fetch_or(known, odd);
    } else if ((odd & ~*known) != 0) {
      Kokkos::atomic_fetch_or(misfit, 1U);
    }
  }
};

template <class ExecutionSpace>
class Packer {
 public:
  Packer(const ExecutionSpace& exec, const Geometry& geometry, Tiling tiling,
         const PackingCounts& counts)
      : exec_(exec), geometry_(geometry), tiling_(std::move(tiling)), counts_(counts) {}

  /// It writes no weights if they have no place.
  void run(const float* weights, int ample_margin, PackedAt packed, std::uint32_t* misfit) const {
    const Tables tables = tables_at(packed, geometry_, tiling_);
    TableCursor recipe(tables.recipe);
    const WeightReader reader{weights,
                              tables.rows,
                              recipe.take<HalfSource>(counts_.halves),
                              geometry_.weight_index(0, 0, 1, {}),
                              geometry_.in_channels,
                              tiling_.block_units};
    const Words<Memory> oddities = take_oddities(recipe);
    const ChainCopy* const copies = recipe.take<ChainCopy>(counts_.copies);
    const WriteCopies write{
        reader,          copies, 2 * tiling_.chain_steps, tiling_.kernel().columns,
        oddities.data(), misfit, packed.weights};
    Kokkos::parallel_for(
        label,
        Kokkos::TeamPolicy<ExecutionSpace>(exec_, static_cast<int>(counts_.rows),
                                           Machine<ExecutionSpace>::on_host ? 1 : 512),
        FindLargest{reader, Divider(static_cast<int>(geometry_.kernel().volume()))});
    run_each(counts_.rows, ChooseScales{tables.rows, tables.scales,
                                        tiling_.block_units * unit_channels, ample_margin});
    run_each(counts_.copies * write.halves * write.columns, write);
  }

  /// The odd bands of each source.
  [[nodiscard]] std::vector<std::uint32_t> survey(const float* weights,
                                                  std::vector<std::byte>& tables) const {
    const Words<Memory> copy(Kokkos::view_alloc(exec_, Kokkos::WithoutInitializing, label),
                             tables.size() / sizeof(std::uint32_t));
    Kokkos::deep_copy(
        exec_, copy,
        Words<Kokkos::HostSpace>(reinterpret_cast<std::uint32_t*>(tables.data()), copy.size()));
    const PackedAt place{reinterpret_cast<std::byte*>(copy.data()), nullptr};
    run(weights, 0, place, nullptr);
    TableCursor recipe(tables_at(place, geometry_, tiling_).recipe);
    recipe.take<HalfSource>(counts_.halves);
    std::vector<std::uint32_t> found(counts_.sources);
    Kokkos::deep_copy(exec_, Words<Kokkos::HostSpace>(found.data(), found.size()),
                      take_oddities(recipe));
    exec_.fence();
    return found;
  }

 private:
  using Memory = typename ExecutionSpace::memory_space;
  template <class Space>
  using Words = Kokkos::View<std::uint32_t*, Space>;
  static inline const std::string label = "voxfuse::pack";

  Words<Memory> take_oddities(TableCursor& recipe) const {
    return Words<Memory>(const_cast<std::uint32_t*>(recipe.take<std::uint32_t>(counts_.sources)),
                         counts_.sources);
  }

  template <class Kernel>
  void run_each(std::size_t count, const Kernel& kernel) const {
    using Policy = Kokkos::RangePolicy<ExecutionSpace, Kokkos::IndexType<std::int64_t>>;
    Kokkos::parallel_for(label, Policy(exec_, 0, static_cast<std::int64_t>(count)), kernel);
  }

  ExecutionSpace exec_;
  Geometry geometry_;
  Tiling tiling_;
  PackingCounts counts_;
};

/// Halves below the normal ones lose a fixed amount. All of that in one sum must be a small part of
/// the local bound for the bias alone, or else underflow.
inline int ample_margin_of(const Geometry& geometry, bool splits, double least_bias) {
  const double lost = splits ? 0x1p-35 : 0x1p-25;
  const double share = splits ? 0x1p-24 : 0x1p-13;
  const double harmless = std::max(std::min(least_bias, double{FLT_MAX}) * share, FLT_MIN / 2.0);
  const double terms = 1.0 * geometry.in_channels * static_cast<double>(geometry.kernel().volume());
  // A weight may be twice the power of its exponent.
  return std::ilogb(2 * terms * lost / harmless) + 1;
}

template <class ExecutionSpace>
Packed pack(const ExecutionSpace& exec, const Geometry& geometry, const Tiling& tiling,
            const ChainPlan& chains, const Weights& weights) {
  const WeightMap map(geometry, tiling, chains);
  WeightMap::Placed placed = map.lay_out({});
  const std::vector<std::uint32_t> oddities =
      Packer(exec, geometry, tiling, placed.counts).survey(weights.on_device(), placed.tables);
  const std::uint32_t all = std::reduce(oddities.begin(), oddities.end(), 0U, std::bit_or());
  if (all != 0) placed = map.lay_out(oddities);
  const Packer packer(exec, geometry, tiling, placed.counts);
  const auto write = [=, splits = tiling.splits](const Weights& given, PackedAt packed,
                                                 std::uint32_t* misfit) {
    constexpr int never = 1000;  // as an infinite weight must meet no value that became zero
    const int margin =
        all >> not_finite_band != 0 ? never : ample_margin_of(geometry, splits, given.least_bias);
    packer.run(given.on_device(), margin, packed, misfit);
  };
  return {std::move(placed.tables), placed.weight_bytes, {}, write};
}

}  // namespace voxfuse::detail::cuda::pipelined
