// What the kernel is given, and what its roles share.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <string>

#include "cuda/machine.hpp"
#include "cuda/pipelined/tables.hpp"
#include "cuda/ptx/barriers.hpp"
#include "kernel/loader.hpp"
#include "kernel/program.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda::pipelined {

/// What the epilogue does, as bits of one word that stays in a register.
enum Duty : std::uint16_t {
  scales = 1,  ///< the leading step does more than shift
  runs_steps = 2,
  stores_strands = 4,  ///< whose four channels are aligned neighbours
  stores_elements = 8,
  stores_floats = 16,
  stores_halves = 32,
  takes_moments = 64,
  pools = 128,
};

struct Arguments {
  CUtensorMap map;    ///< of the input
  bool copies_boxes;  ///< by that map
  Layout layout;
  Tables tables;
  Loader input;
  bool loads_packets;           ///< four channels of the input are aligned neighbours
  std::int64_t prefetch_bytes;  ///< from a plane of the input to that of the next step
  int duties;                   ///< but for `scales`, which the kernel finds out
  std::int64_t store_channel_bytes;
  std::int64_t store_step_bytes;
  int leading_steps;                  ///< 1 if `LeadingStep` holds the program's first
  std::uint32_t operands_in_packets;  ///< a bit for each step; as `loads_packets`
  std::uint32_t tables_in_scratch;    ///< likewise
  float one = 1;  ///< a product moves a register faster, and where the code says so
  Index3 cells;
  Index3 output_step;
  Program program;
  std::uint32_t words[most_step_words];
};

/// A slot of a ring, and the parity of its barriers' current phase.
struct Cursor {
  int bits;

  /// In scratch.
  [[nodiscard]] __device__ __forceinline__ int offset() const { return bits & ~1; }
  [[nodiscard]] __device__ __forceinline__ int parity() const { return bits & 1; }

  /// Slots that are filled only once keep their parity, with a `flip` of 0.
  __device__ __forceinline__ void advance(int step, int end, int length, int flip = 1) {
    bits += step;
    if (bits >= end) bits = (bits - length) ^ flip;
  }

  /// The converters' slots alternate.
  __device__ __forceinline__ void advance_tiles(const ScratchMap& map, int converters) {
    advance(converters * map.tile_bytes, map.weights,
            map.weights - static_cast<int>(sizeof(Fixed)));
  }
  __device__ __forceinline__ static Cursor first_tile(const ScratchMap& map, int converter) {
    return {static_cast<int>(sizeof(Fixed)) + converter * map.tile_bytes};
  }
};

/// Named barriers.
inline constexpr int converter_barrier = 1;
inline constexpr int consumer_barrier = converter_barrier + most_converters;

/// A thread's way to the team's scratch.
struct Scratch {
  const Layout& layout;
  char* start;

  template <class T>
  [[nodiscard]] __device__ __forceinline__ T* at(int offset) const {
    return reinterpret_cast<T*>(start + offset);
  }
  [[nodiscard]] __device__ __forceinline__ Fixed& fixed() const { return *at<Fixed>(0); }
  [[nodiscard]] __device__ __forceinline__ const Job& job() const { return fixed().job; }

  /// A step's `Affine`s for a unit, as [channel of a strand][strand].
  [[nodiscard]] __device__ __forceinline__ Affine<float>* table(int number, int unit) const {
    return at<Affine<float>>(layout.scratch.moments) +
           (number * layout.block_units + unit) * unit_channels;
  }

  /// The steps of an item, after those that only fill the later banks.
  [[nodiscard]] __device__ __forceinline__ int steps_of(const Item& item) const {
    return lesser(layout.tile.run_steps, job().steps - item.first_step);
  }
};

template <bool Splits>
void launch_kernel(const std::string& label, const Kokkos::Cuda& exec, int teams,
                   const Arguments& arguments);

}  // namespace voxfuse::detail::cuda::pipelined
