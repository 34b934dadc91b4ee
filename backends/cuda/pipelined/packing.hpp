// Packs the weights where they are used: it finds each channel's scale, then the chains that need
// further copies, and then writes all copies.
#pragma once

#include <Kokkos_Core.hpp>
#include <memory>
#include <utility>
#include <vector>

#include "cuda/pipelined/tables.hpp"

namespace voxfuse::detail::cuda::pipelined {

struct FindLargest {
  WeightReader reader;
  int taps;
  std::uint32_t* largest;

  KOKKOS_FUNCTION void operator()(std::int64_t index) const {
    const std::int64_t row = index / reader.in_channels;
    if (reader.rows[row].first < 0) return;
    const float* const kernel =
        reader.weights +
        (reader.rows[row].first + index % reader.in_channels * reader.channel_stride);
    std::uint32_t own = 0;
    for (int tap = 0; tap < taps; ++tap) {
      const std::uint32_t size = same_bits<std::uint32_t>(kernel[tap]) & ~float_sign;
      if (size > own && size < float_infinity) own = size;
    }
    Kokkos::atomic_fetch_max(largest + row, own);
  }
};

/// Numbers the lines of all chains, as if each were as large as any can be.
struct LineCounter {
  int halves;
  int columns;

  [[nodiscard]] std::int64_t total(std::size_t chains) const {
    return static_cast<std::int64_t>(chains) * halves * columns;
  }
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION std::int64_t chain(std::int64_t index) const {
    return index / columns / halves;
  }
  /// Calls `body(half, column)` if the chain has that line.
  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION void visit(std::int64_t index, const ChainSource& source,
                                         const Body& body) const {
    const auto half = static_cast<int>(index / columns % halves);
    const auto column = static_cast<int>(index % columns);
    if (half < 2 * source.steps && column < source.columns) body(half, column);
  }
};

struct FindOddities {
  WeightReader reader;
  LineCounter lines;
  const ChainSource* sources;
  std::uint32_t* oddities;

  KOKKOS_FUNCTION void operator()(std::int64_t index) const {
    const std::int64_t chain = lines.chain(index);
    lines.visit(index, sources[chain], [&](int half, int column) {
      const std::uint32_t own = reader.oddities(sources[chain], half, column);
      if (own != 0) Kokkos::atomic_fetch_or(oddities + chain, own);
    });
  }
};

struct WriteCopies {
  WeightReader reader;
  LineCounter lines;
  const ChainCopy* copies;
  int parts;
  std::byte* packed;

  KOKKOS_FUNCTION void operator()(std::int64_t index) const {
    const ChainCopy& copy = copies[lines.chain(index)];
    lines.visit(index, copy.source, [&](int half, int column) {
      reader.write_line(copy, half, column, parts, packed);
    });
  }
};

/// Runs those kernels, and keeps their tables alive.
template <class ExecutionSpace>
class PackingSpace {
 public:
  explicit PackingSpace(const ExecutionSpace& exec) : exec_(exec) {}

  template <class T>
  T* upload(const std::vector<T>& table) {
    const Bytes<Memory>& copy = copies_.emplace_back(
        Kokkos::view_alloc(exec_, Kokkos::WithoutInitializing, "voxfuse::packing"),
        table.size() * sizeof(T));
    Kokkos::deep_copy(exec_, copy, bytes_at<Kokkos::HostSpace>(table.data(), copy.size()));
    exec_.fence();
    return reinterpret_cast<T*>(copy.data());
  }

  template <class Kernel>
  void run(std::int64_t count, const Kernel& kernel) const {
    using Policy = Kokkos::RangePolicy<ExecutionSpace, Kokkos::IndexType<std::int64_t>>;
    Kokkos::parallel_for("voxfuse::pack", Policy(exec_, 0, count), kernel);
    exec_.fence();
  }

  /// `kernel_for` is given so many words of zeros, which come back as its kernel leaves them.
  template <class KernelFor>
  std::vector<std::uint32_t> survey(std::size_t words, std::int64_t count,
                                    const KernelFor& kernel_for) {
    std::vector<std::uint32_t> results(words);
    run(count, kernel_for(upload(results)));
    Kokkos::deep_copy(exec_, bytes_at<Kokkos::HostSpace>(results.data(), copies_.back().size()),
                      copies_.back());
    exec_.fence();
    return results;
  }

 private:
  using Memory = typename ExecutionSpace::memory_space;
  template <class Space>
  using Bytes = Kokkos::View<char*, Space>;

  template <class Space>
  static Bytes<Space> bytes_at(const void* data, std::size_t count) {
    return Bytes<Space>(static_cast<char*>(const_cast<void*>(data)), count);
  }

  ExecutionSpace exec_;
  std::vector<Bytes<Memory>> copies_;
};

/// `weights` are in PyTorch's layout, in memory that `exec` reaches.
template <class ExecutionSpace>
Packed pack(const ExecutionSpace& exec, const Geometry& geometry, const Tiling& tiling,
            const ChainPlan& chains, std::shared_ptr<const float> weights) {
  const auto space = std::make_shared<PackingSpace<ExecutionSpace>>(exec);
  WeightMap map(geometry, tiling, chains);
  WeightReader reader{weights.get(),
                      space->upload(map.rows()),
                      space->upload(map.halves()),
                      geometry.weight_index(0, 0, 1, {}),
                      geometry.in_channels,
                      tiling.block_units};
  const auto taps = static_cast<int>(geometry.kernel().volume());
  map.scale_rows(space->survey(map.rows().size(), std::ssize(map.rows()) * geometry.in_channels,
                               [&](std::uint32_t* words) {
                                 return FindLargest{reader, taps, words};
                               }));
  reader.rows = space->upload(map.rows());
  const LineCounter lines{2 * tiling.chain_steps, kernel_shapes[tiling.shape].columns};
  const ChainSource* const sources = space->upload(map.sources());
  WeightMap::Placed placed = map.lay_out(space->survey(
      map.sources().size(), lines.total(map.sources().size()), [&](std::uint32_t* words) {
        return FindOddities{reader, lines, sources, words};
      }));
  const WriteCopies write{reader, lines, space->upload(placed.copies), tiling.parts(), nullptr};
  const std::size_t start = placed.tables.size();
  return {std::move(placed.tables), placed.weight_bytes,
          [space, write, start, count = lines.total(placed.copies.size()),
           kept = std::move(weights)](std::byte* packed) {
            WriteCopies kernel = write;
            kernel.packed = packed + start;
            space->run(count, kernel);
          }};
}

}  // namespace voxfuse::detail::cuda::pipelined
