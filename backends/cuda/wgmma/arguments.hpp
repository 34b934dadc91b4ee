// What a wgmma kernel is given, and how a team finds its tables in scratch.
#pragma once

#include <cstdint>
#include <string>

#include "cuda/split/tile.hpp"
#include "cuda/wgmma/tables.hpp"
#include "kernel/loader.hpp"
#include "kernel/program.hpp"

namespace voxfuse::detail::cuda {

/// Divides an item's number in 32 bits. Exact while number times divisor is below 2^21.
class ShortDivider {
 public:
  ShortDivider() = default;
  explicit ShortDivider(int divisor) : divisor_(divisor), magic_(divide_up(1 << shift, divisor)) {}

  [[nodiscard]] __device__ __forceinline__ Division operator()(int value) const {
    const auto quotient = static_cast<int>(static_cast<std::uint32_t>(value) * magic_ >> shift);
    return {quotient, value - quotient * divisor_};
  }

 private:
  static constexpr unsigned shift = 21;

  int divisor_ = 1;
  std::uint32_t magic_ = 0;
};

/// How a pass ends.
enum class WgmmaEpilogue {
  direct,   ///< all steps run on the accumulators; see direct.hpp
  stepped,  ///< likewise, after the steps of wgmma_stepped.hpp
  sliced,   ///< see sliced.hpp
};

struct WgmmaArguments {
  WgmmaTiling tiling;
  WgmmaTables tables;
  Loader input;
  bool loads_packets;  ///< a line's eight channels are aligned neighbours
  WgmmaEpilogue epilogue;
  bool pools_blocks;            ///< see pool.hpp
  ShortDivider item_divider{};  ///< into lines, or into positions if it loads packets
  Program program;
};

/// Where a slot lies in memory.
struct alignas(16) SlotSource {
  const char* first;
  /// In a narrow line, the bytes of an element, or 0 with `first` at zeros. In another, the stride
  /// of the channels, or a negative number in zero padding.
  int stride;
  int offsets;  ///< where in scratch the offsets of its positions begin, in bytes
};

/// What a team works on. Each warp keeps a copy in scratch: registers are scarce, and one that is
/// spilt comes back only after all the loads and stores before it.
struct alignas(16) WorkPlace {
  int sample;
  int group;
  int plane;
  int end_plane;
  RunStart start;  ///< in this plane
  int job;
  int first_job;
  int zero = 0;
};
static_assert(team_warps * sizeof(WorkPlace) == WgmmaTiling::places_bytes);

/// A thread's way to the team's scratch, which `WgmmaTiling` lays out.
struct TeamWork {
  char* scratch;
  int thread;

  template <class T>
  [[nodiscard]] __device__ __forceinline__ T* at(int offset) const {
    return reinterpret_cast<T*>(scratch + offset);
  }
  [[nodiscard]] __device__ __forceinline__ int lane() const { return thread & (warp_size - 1); }
  [[nodiscard]] __device__ __forceinline__ int warp() const { return thread >> 5; }
  [[nodiscard]] __device__ __forceinline__ WorkPlace& place() const {
    return at<WorkPlace>(0)[warp()];
  }
  /// The same, but the compiler cannot know that. So it cannot work out ahead of a loop, and
  /// hold in registers, all that follows from the thread's number.
  [[nodiscard]] __device__ __forceinline__ TeamWork renewed() const {
    return {scratch, thread + at<volatile WorkPlace>(0)->zero};
  }
  [[nodiscard]] __device__ __forceinline__ Magnitudes* by_warp() const {
    return at<Magnitudes>(WgmmaTiling::places_bytes);
  }
  [[nodiscard]] __device__ __forceinline__ const JobEntry& job() const {
    return *at<JobEntry>(WgmmaTiling::header_start);
  }
  [[nodiscard]] __device__ __forceinline__ const StageEntry& stage_at(int index) const {
    return at<StageEntry>(WgmmaTiling::header_start)[1 + index];
  }
  /// A copy that the compiler knows to be the same in all lanes.
  [[nodiscard]] __device__ __forceinline__ StageEntry stage(int index) const {
    const StageEntry entry = read_whole(stage_at(index));
    const auto same = [](std::int16_t value) { return static_cast<std::int16_t>(uniform(value)); };
    return {uniform(entry.first_step),
            same(entry.first_word),
            same(entry.steps),
            same(entry.whole_steps),
            entry.cover,
            entry.pair_cover,
            same(entry.chain),
            same(entry.long_chains)};
  }
};

/// Compiled in split.cpp and rounded.cpp, side by side.
template <int Shape>
void launch_wgmma(const std::string& label, const Kokkos::Cuda& exec,
                  const WgmmaArguments& arguments);

}  // namespace voxfuse::detail::cuda
