// Where a converter's thread gets its four channels of a position. With `InPackets` they are
// aligned neighbours; otherwise each comes in a word of its own.
#pragma once

#include <cstdint>

#include "cuda/pipelined/arguments.hpp"
#include "cuda/ptx/gathers.hpp"

namespace voxfuse::detail::cuda::pipelined {

template <int Bytes, bool InPackets>
struct SourceFormat {
  static constexpr int bytes = Bytes;
  static constexpr bool in_packets = InPackets;
  static constexpr int words = InPackets ? Bytes : 4;
  using Words = std::uint32_t[words];
};

/// Ordinary loads, which take any layout and padding.
template <int Bytes, bool InPackets>
class MemorySource : public SourceFormat<Bytes, InPackets> {
 public:
  static constexpr bool is_far = true;
  static constexpr int batch_rounds = InPackets && Bytes == 2 ? 4 : 3;

  /// So many `channels` exist from the `first` on. The next step's lie `ahead` bytes further.
  __device__ __forceinline__ MemorySource(const TensorRef& tensor, const char* first, int channels,
                                          std::int64_t ahead)
      : tensor_(tensor), first_(first), channels_(channels), ahead_(ahead) {
    // Threads that share a sector each prefetch another of their channels.
    if constexpr (!InPackets) ahead_ += of_channel(first, own_rank() / 2 % 4) - first;
  }

  /// Gives zeros at a negative offset, and to a thread that has no channels.
  __device__ __forceinline__ void load(int offset, typename MemorySource::Words& raw) const {
    for (std::uint32_t& word : raw) word = 0;
    const char* const source = moved(first_, offset, Bytes);
    const int sign = offset | (channels_ - 1) >> 31;
    if constexpr (InPackets) {
      load_and_prefetch(sign, source, ahead_, raw);
    } else {
      const char* const sources[] = {source, of_channel(source, 1), of_channel(source, 2),
                                     of_channel(source, 3)};
      load_elements<Bytes>(sign, sources, source + ahead_, raw);
    }
  }

 private:
  /// The last channel stands in for those that do not exist. Their weights are zero.
  [[nodiscard]] __device__ __forceinline__ const char* of_channel(const char* first,
                                                                  int channel) const {
    return moved(first, static_cast<int>(tensor_.c), lesser(channel, channels_ - 1) * Bytes);
  }

  const TensorRef& tensor_;
  const char* first_;
  int channels_;
  std::int64_t ahead_;
};

/// The converter's `Box`.
template <int Bytes, bool InPackets>
class BoxSource : public SourceFormat<Bytes, InPackets> {
 public:
  static constexpr bool is_far = false;
  static constexpr int batch_rounds = most_batch_rounds;

  /// `first` is the address of its first channel. That phase of `copied` ends when the box is
  /// there.
  __device__ __forceinline__ BoxSource(const Box& box, std::uint32_t first, std::uint64_t& copied,
                                       int parity)
      : box_(box), first_(first), copied_(copied), parity_(parity) {}

  __device__ __forceinline__ void await() const { wait_for_phase(copied_, parity_); }

  /// Doubling drops the offset's sign.
  __device__ __forceinline__ void load(int offset, typename BoxSource::Words& raw) const {
    const std::uint32_t address = first_ + 2 * static_cast<std::uint32_t>(offset);
    if constexpr (InPackets) {
      load_from_scratch<4 * Bytes>(address, raw);
    } else {
#pragma unroll
      for (int channel = 0; channel < 4; ++channel)
        load_from_scratch<Bytes>(address + channel * box_.channel_bytes, raw + channel);
    }
  }

 private:
  const Box& box_;
  std::uint32_t first_;
  std::uint64_t& copied_;
  int parity_;
};

}  // namespace voxfuse::detail::cuda::pipelined
