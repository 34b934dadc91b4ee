// Ends a step on each warp's own totals, a *piece* of one or two units at a time: the program's
// steps, a store and moments. Of a unit, a thread holds four channels of two voxels in each patch.
#pragma once

#include <cstdint>

#include "cuda/pipelined/moments.hpp"
#include "cuda/pipelined/products.hpp"
#include "cuda/pipelined/steps.hpp"

namespace voxfuse::detail::cuda::pipelined {

template <int Shape>
class Epilogue {
 public:
  __device__ __forceinline__ Epilogue(const Arguments& arguments, const Scratch& scratch, int item,
                                      int warp)
      : arguments_(arguments),
        program_(arguments.program),
        scratch_(scratch),
        table_(scratch.fixed().voxels),
        item_(item),
        warp_(warp),
        thread_(own_rank()) {}

  __device__ __forceinline__ void begin_item() const {
    const Tile& tile = arguments_.layout.tile;
    const Item item = tile.item(item_);
    const int voxel = thread_ % 4;
    const Index3 cell = tile.cell(item, warp_ / 4 * patches + voxel / 2 % patches,
                                  warp_ % 4 * 16 + voxel % 2 * 8 + lane() / 4);
    const Index3 first = voxel_of(item, cell);
    __syncwarp();
#pragma unroll 1
    for (int unit = 0; unit < uniform(scratch_.job().units); ++unit) {
      const Index3 phase = scratch_.fixed().places[unit].phase;
      const Index3 ends = arguments_.output;
      table_.exist[warp_][unit] =
          __ballot_sync(~0U, tile.holds(cell) && voxel < voxels && first.d + phase.d < ends.d &&
                                 first.h + phase.h < ends.h && first.w + phase.w < ends.w);
      if (takes_moments() && unit % piece == 0) moments(unit).reset(program_.needs_tiny_variance);
    }
    const TensorRef& store = program_.store;
    table_.cells[thread_] = packed_cell(cell);
    table_.stores[thread_] =
        static_cast<char*>(store.data) +
        (stride_times(sample_of(item), store.n) + store.offset(first)) * stored_bytes<float>(store);
    __syncwarp();
  }

  /// `step` counts from the item's first.
  __device__ __forceinline__ void end_piece(const Totals<Shape>& totals, int step, int unit) {
    Masks exist;
    int count;
    const auto find_voxels = [&] {
#pragma unroll
      for (int i = 0; i < piece; ++i) exist[i] = own_voxels(unit + i, thread_);
      count = moment_voxels(unit);
    };
    find_voxels();
    Values values;
    take_piece(totals, unit, values);
    if (__builtin_expect(program_.steps > arguments_.leading_steps, 0)) {
      run_steps(values, unit, step);
      // The steps need all registers, and what lived through them would be spilled in any pass.
      thread_ = own_rank();
      find_voxels();
    }
    store(values, unit, exist, step);
    if (takes_moments()) moments(unit).take(values, exist, count, step);
  }

  __device__ __forceinline__ void end_item(int steps) const {
    if (!takes_moments()) return;
    const Tile& tile = arguments_.layout.tile;
    const Item item = tile.item(item_);
#pragma unroll 1
    for (int unit = 0; unit < uniform(scratch_.job().units); unit += piece) {
      const UnitPlace& place =
          scratch_.fixed().places[unit + RunningMoments<piece>::unit_of(lane())];
      const int number = place.phase_number * tile.sample_items() + item.number;
      auto* const first = program_.reduced.at<Partial<float>>(
          sample_of(item), place.first_channel, {0, 0, number * consumer_warps + warp_});
      moments(unit).finish(moment_voxels(unit) * steps, place.channels, first, program_.reduced.c);
    }
  }

 private:
  static constexpr int patches = kernel_shapes[Shape].patches;
  static constexpr int piece = kernel_shapes[Shape].piece_units();
  static constexpr int pieces = kernel_shapes[Shape].columns / unit_channels / piece;
  static constexpr int voxels = 2 * patches;
  using Values = float[piece][4][voxels];
  using Masks = std::uint32_t[piece];

  [[nodiscard]] __device__ __forceinline__ int lane() const { return thread_ % warp_size; }
  [[nodiscard]] __device__ __forceinline__ int first_in_unit() const { return thread_ % 4 * 4; }
  [[nodiscard]] __device__ __forceinline__ int sample_of(const Item& item) const {
    return item.sample * arguments_.layout.split_k + scratch_.job().part;
  }
  [[nodiscard]] __device__ __forceinline__ bool takes_moments() const {
    return program_.across == Across::voxels;
  }
  [[nodiscard]] __device__ __forceinline__ RunningMoments<piece> moments(int unit) const {
    const Layout& layout = arguments_.layout;
    return {scratch_.at<UnitMoments>(layout.scratch.moments) + (warp_ * layout.block_units + unit),
            lane()};
  }

  /// The lowest bits tell which exist.
  [[nodiscard]] __device__ __forceinline__ std::uint32_t own_voxels(int unit, int thread) const {
    return table_.exist[warp_][unit] >> (thread & (warp_size - 4));
  }
  /// The warp's voxels in one step, of the unit whose moments this lane keeps.
  [[nodiscard]] __device__ __forceinline__ int moment_voxels(int first_unit) const {
    return __popc(table_.exist[warp_][first_unit + RunningMoments<piece>::unit_of(lane())]);
  }

  /// Of the first phase.
  [[nodiscard]] __device__ __forceinline__ Index3 voxel_of(const Item& item, Index3 cell) const {
    const Index3 by = arguments_.output_step;
    return {(item.origin.d + cell.d) * by.d, (item.origin.h + cell.h) * by.h,
            (item.origin.w + cell.w) * by.w};
  }

  using Numbers = Quad<float>[piece];

  template <int Piece = 0>
  __device__ __forceinline__ static void select(const Totals<Shape>& totals, int unit,
                                                const Numbers& unscale, const Numbers& shift,
                                                Values& values) {
    if constexpr (Piece + 1 < pieces) {
      if (__builtin_expect(unit > Piece * piece, 0))
        return select<Piece + 1>(totals, unit, unscale, shift, values);
    }
#pragma unroll
    for (int i = 0; i < piece * 4 * voxels; ++i) {
      const int in_piece = i / (4 * voxels);
      const int channel = i / voxels % 4;
      const int voxel = i % voxels;
      const auto& sums = totals[voxel / 2][Piece * piece + in_piece];
      // Each branch differs, or the compiler would index the totals, in local memory.
      asm volatile("fma.rn.f32 %0, %1, %2, %3;"
                   : "=f"(values[in_piece][channel][voxel])
                   : "f"(sums[channel / 2 * 4 + voxel % 2 * 2 + channel % 2]),
                     "f"(unscale[in_piece].lane[channel]), "f"(shift[in_piece].lane[channel]),
                     "n"(Piece));
    }
  }

  __device__ __forceinline__ void take_piece(const Totals<Shape>& totals, int unit,
                                             Values& values) const {
    const LeadingStep& by = scratch_.fixed().leading;
    const auto read = [&](const float* numbers, Numbers& own) {
#pragma unroll
      for (int i = 0; i < piece; ++i)
        own[i] = quad_at(numbers + (unit + i) * unit_channels + first_in_unit());
    };
    Numbers factors;
    Numbers terms;
    const int scales = by.scales;
    read(by.unscale, factors);
    read(by.shift, terms);
    select(totals, unit, factors, terms, values);
    if (__builtin_expect(uniform(scales) == 0, 1)) return;
    read(by.scale, factors);
    read(by.offset, terms);
#pragma unroll
    for (int i = 0; i < piece; ++i) {
      update_each(values[i],
                  [&](float x, int row) { return x * factors[i].lane[row] + terms[i].lane[row]; });
    }
  }

  __device__ __forceinline__ void run_steps(Values& values, int unit, int step) const {
    const Tile& tile = arguments_.layout.tile;
    const Item item = tile.item(uniform(opaque(item_)));
    const Index3 corner = voxel_of(item, {step, 0, 0});
#pragma unroll 1
    for (int in_piece = 0; in_piece < piece; ++in_piece) {
      volatile float kept[4 * voxels];
#pragma unroll 1
      for (int index = arguments_.leading_steps; index < program_.steps; ++index) {
        const int thread = own_rank();
        const UnitPlace& place = scratch_.fixed().places[unit + in_piece];
        const UnitSteps<voxels> steps{
            item.sample,
            place.first_channel + thread % 4 * 4,
            place.channels - thread % 4 * 4,
            {corner.d + place.phase.d, corner.h + place.phase.h, corner.w + place.phase.w},
            arguments_.output_step,
            table_.cells + (thread & ~3),
            step + 1 < scratch_.steps_of(item) ? arguments_.output_step.d : 0,
            own_voxels(unit + in_piece, thread)};
        steps.run(program_.instructions[index], values[0], kept);
      }
      // The units take turns in the same registers, so that the code is there only once.
#pragma unroll
      for (int i = 0; piece > 1 && i < 4 * voxels; ++i) {
        const float done = values[0][i % 4][i / 4];
        values[0][i % 4][i / 4] = values[piece - 1][i % 4][i / 4];
        values[piece - 1][i % 4][i / 4] = done;
      }
    }
  }

  __device__ __forceinline__ void store(const Values& values, int unit, const Masks& exist,
                                        int step) const {
    const auto as = [&]<int Group>(StoreKind first) {
      const StoreKind kind = arguments_.store_kind;
      if (kind == first) return write<float, Group>(values, unit, exist, step);
      if (static_cast<int>(kind) == static_cast<int>(first) + 1)
        return write<Float16, Group>(values, unit, exist, step);
      write<BFloat16, Group>(values, unit, exist, step);
    };
    if (arguments_.store_kind >= StoreKind::float_fours)
      return as.template operator()<4>(StoreKind::float_fours);
    if constexpr (piece == 2) {
      if (arguments_.store_kind >= StoreKind::float_pairs)
        return as.template operator()<2>(StoreKind::float_pairs);
    }
    if (arguments_.store_kind != StoreKind::none) as.template operator()<1>(StoreKind::floats);
  }

  /// An instruction stores `Group` values.
  template <class Element, int Group>
  __device__ __forceinline__ void write(const Values& values, int unit, const Masks& exist,
                                        int step) const {
    const std::int64_t channel_bytes =
        Group == 4 ? sizeof(Element) : arguments_.store_channel_bytes;
    const std::int64_t own = stride_times(step, arguments_.store_step_bytes) +
                             stride_times(first_in_unit(), channel_bytes);
#pragma unroll
    for (int i = 0; i < (Group == 2 ? 1 : piece); ++i) {
      const UnitPlace& place = scratch_.fixed().places[unit + i];
      const int channels = place.channels - first_in_unit();
#pragma unroll
      for (int voxel = 0; voxel < voxels; ++voxel) {
        char* const target = table_.stores[(thread_ & ~3) + voxel] + (place.store_offset + own);
#pragma unroll
        for (int channel = 0; channel < (Group == 4 ? 1 : 4); ++channel) {
          float group[Group];
#pragma unroll
          for (int k = 0; k < Group; ++k)
            group[k] = Group == 4 ? values[i][k][voxel] : values[(i + k) % piece][channel][voxel];
          const auto put = [&](const auto& packet) {
            store_packet_if((channel < channels ? exist[i] : 0) & 1U << voxel,
                            target + channel * channel_bytes, packet);
          };
          if constexpr (Group == 1) {
            put(narrow<M, Element>(group[0]));
          } else {
            put(Packet<Element, Group>::template pack<M>(group));
          }
        }
      }
    }
  }

  const Arguments& arguments_;
  const Program& program_;
  Scratch scratch_;
  VoxelTable& table_;
  int item_;
  int warp_;
  int thread_;  ///< counts through both consumers
};

}  // namespace voxfuse::detail::cuda::pipelined
