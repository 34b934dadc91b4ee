// What the kernel is given, and what its roles share.
#pragma once

#include <cstdint>
#include <string>

#include "cuda/machine.hpp"
#include "cuda/pipelined/tables.hpp"
#include "cuda/ptx/barriers.hpp"
#include "kernel/loader.hpp"
#include "kernel/program.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda::pipelined {

/// How the epilogue writes: not at all, or as `Storage` has the types. It goes by elements, by
/// pairs along w, or by four channels.
enum class StoreKind {
  none,
  floats,
  halves,
  bfloats,
  float_pairs,
  half_pairs,
  bfloat_pairs,
  float_fours,
  half_fours,
  bfloat_fours
};

struct Arguments {
  Layout layout;
  Tables tables;
  Loader input;
  bool loads_packets;           ///< four channels of the input are aligned neighbours
  std::int64_t prefetch_bytes;  ///< from a plane of the input to that of the next step
  StoreKind store_kind;
  std::int64_t store_channel_bytes;
  std::int64_t store_step_bytes;
  int leading_steps;  ///< 1 if `LeadingStep` holds the program's first
  Index3 output;
  Index3 output_step;
  Program program;
  std::uint32_t words[most_step_words];
};

/// A slot of a ring, and the parity of its barriers' current phase.
struct Cursor {
  int offset;  ///< in scratch
  int parity = 0;

  /// Slots that are filled only once keep their parity, with a `flip` of 0.
  __device__ __forceinline__ void advance(int step, int end, int length, int flip = 1) {
    offset += step;
    if (offset < end) return;
    offset -= length;
    parity ^= flip;
  }

  /// The two converters' slots alternate.
  __device__ __forceinline__ void advance_tiles(const ScratchMap& map) {
    advance(converters * map.tile_bytes, map.weights,
            map.weights - static_cast<int>(sizeof(Fixed)));
  }
  __device__ __forceinline__ static Cursor first_tile(const ScratchMap& map, int converter) {
    return {static_cast<int>(sizeof(Fixed)) + converter * map.tile_bytes};
  }
};

/// Named barriers.
inline constexpr int converter_barrier = 1;
inline constexpr int consumer_barrier = converter_barrier + converters;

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

  /// The steps of an item, after those that only fill the later banks.
  [[nodiscard]] __device__ __forceinline__ int steps_of(const Item& item) const {
    return lesser(layout.tile.run_steps, job().steps - item.first_step);
  }
};

template <bool Splits>
void launch_kernel(const std::string& label, const Kokkos::Cuda& exec, int teams,
                   const Arguments& arguments);

}  // namespace voxfuse::detail::cuda::pipelined
