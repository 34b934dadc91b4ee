// Ends a step on each warp's own totals, piece by piece: the program's steps, and then any of a
// store, a pool and moments.
#pragma once

#include <cstdint>

#include "cuda/pipelined/moments.hpp"
#include "cuda/pipelined/pools.hpp"
#include "cuda/pipelined/products.hpp"
#include "cuda/pipelined/steps.hpp"
#include "cuda/pipelined/stores.hpp"

namespace voxfuse::detail::cuda::pipelined {

template <int Shape>
class Epilogue {
 public:
  __device__ __forceinline__ Epilogue(const Arguments& arguments, const Scratch& scratch, int warp,
                                      int duties)
      : arguments_(arguments),
        program_(arguments.program),
        scratch_(scratch),
        warp_(warp),
        thread_(__shfl_xor_sync(~0U, own_rank() ^ 1, 1)),
        duties_(duties) {}

  __device__ __forceinline__ void begin_item(int index) const {
    const Item item = arguments_.layout.tile.item(index);
    const int thread = own_rank();
    __syncwarp();
    if (thread % warp_size == 0)
      scratch_.fixed().voxels.origins[warp_] = {voxel_of(item, {}), item.sample};
#pragma unroll
    for (int voxel = 0; voxel < voxels; voxel += 4) locate(item, thread, voxel + thread % 4);
    __syncwarp();
    if (!does(takes_moments)) return;
#pragma unroll 1
    for (int unit = 0; unit < arguments_.layout.block_units; unit += units)
      moments(thread, unit)
          .begin_item({scratch_.fixed(), thread, unit},
                      item.number < arguments_.layout.moment_slots.divisor(),
                      program_.needs_tiny_variance);
  }

  /// Takes the first piece off the totals, and moves the others down. So after a block's last
  /// piece, the banks have moved. `step` counts from the item's first.
  __device__ __forceinline__ void end_piece(Totals<Shape>& totals, int step, int unit) const {
    // What follows from it is not to stay in registers during the products.
    const int thread = opaque(thread_);
    __builtin_assume(thread >= 0);
    const Fixed& fixed = scratch_.fixed();
    const Numbers unscale = read(fixed.leading.unscale, thread, unit);
    const Numbers shift = read(fixed.leading.shift, thread, unit);
    OwnPiece piece(fixed, thread, unit);
    PieceStore<units, voxels> store(fixed, piece);
    typename OwnPiece::Values values;
#pragma unroll
    for (int i = 0; i < OwnPiece::rows * voxels; ++i) {
      const int row = i / voxels;
      const int voxel = i % voxels;
      const float total = totals[voxel / 2][row / 4][row % 4 / 2 * 4 + voxel % 2 * 2 + row % 2];
      values[row][voxel] = total * unscale.of(row) + shift.of(row);
    }
    if (__builtin_expect(does(scales), 0)) {
      const Numbers scale = read(fixed.leading.scale, thread, unit);
      const Numbers offset = read(fixed.leading.offset, thread, unit);
      update_in_place(values, [&](float x, int row) { return x * scale.of(row) + offset.of(row); });
    }
    if (__builtin_expect(does(runs_steps), 0)) {
      PieceSteps<units, voxels>(arguments_, scratch_, thread, unit, step).run(values);
      // The steps need the registers.
      piece = {fixed, thread, unit};
      store = {fixed, piece};
    }
    store.run(arguments_, piece, values, step, duties_);
    if (does(takes_moments)) moments(thread, unit).take(piece, values, step);
    if (__builtin_expect(does(pools), 0))
      pool_piece(program_.pooling, OwnPiece(fixed, thread, unit), values, step);
    skip_piece(totals);
  }

  /// For a step that only fills banks.
  __device__ __forceinline__ void skip_piece(Totals<Shape>& totals) const {
    move_down(totals);
    clear_last(totals);
  }

  __device__ __forceinline__ void end_item(int index, int steps) const {
    if (!does(takes_moments)) return;
    const Tile& tile = arguments_.layout.tile;
    const Item item = tile.item(index);
    const int thread = own_rank();
    const Divider& slots = arguments_.layout.moment_slots;
#pragma unroll 1
    for (int first = 0; first < arguments_.layout.block_units; first += units) {
      if (item.number + slots.divisor() < tile.sample_items()) {
        moments(thread, first).carry_on(steps);
        continue;
      }
      moments(thread, first).finish(steps, [&](int unit, int channel, Partial<float> partial) {
        const int strand = (first + unit) * unit_strands + thread % 4;
        const StrandPlace place = scratch_.fixed().places[strand];
        const int number =
            scratch_.fixed().phases[strand].number * slots.divisor() + slots(item.number).remainder;
        store_packet_if((place.gaps & no_channel << channel) == 0,
                        program_.reduced.at<Partial<float>>(
                            sample_of(item), place.first_channel + channel,
                            {0, 0, number * shape.consumers * group_warps + warp_}),
                        partial);
      });
    }
  }

 private:
  static constexpr KernelShape shape = kernel_shapes[Shape];
  static constexpr int units = shape.piece_units;
  static constexpr int later_units = shape.columns / unit_channels - units;
  static constexpr int voxels = 2 * shape.patches;
  using OwnPiece = Piece<units, voxels>;

  /// One for each row of a piece.
  struct Numbers {
    Quad<float> quads[units];

    [[nodiscard]] __device__ __forceinline__ float of(int row) const {
      return quads[row / 4].lane[row % 4];
    }
  };

  __device__ __forceinline__ static Numbers read(const float* of_block, int thread, int unit) {
    Numbers numbers;
#pragma unroll
    for (int i = 0; i < units; ++i)
      numbers.quads[i] = read_now(quad_at(of_block + (unit + i) * unit_channels + thread % 4 * 4));
    return numbers;
  }

  __device__ __forceinline__ void move_down(Totals<Shape>& totals) const {
#pragma unroll
    for (int i = 0; i < 8 * later_units; ++i) {
#pragma unroll
      for (auto& patch : totals) patch[i / 8][i % 8] = patch[i / 8 + units][i % 8] * arguments_.one;
    }
  }

  __device__ __forceinline__ static void clear_last(Totals<Shape>& totals) {
#pragma unroll
    for (auto& patch : totals) {
#pragma unroll
      for (int i = 0; i < 8 * units; ++i) patch[later_units + i / 8][i % 8] = 0;
      pin_units(patch);
    }
  }

  [[nodiscard]] __device__ __forceinline__ int sample_of(const Item& item) const {
    return item.sample * arguments_.layout.split_k + scratch_.job().part;
  }
  [[nodiscard]] __device__ __forceinline__ bool does(Duty duty) const {
    return (duties_ & duty) != 0;
  }
  [[nodiscard]] __device__ __forceinline__ RunningMoments<units, voxels> moments(int thread,
                                                                                 int unit) const {
    const Layout& layout = arguments_.layout;
    return {scratch_.at<UnitMoments>(layout.scratch.moments) + (warp_ * layout.block_units + unit),
            thread % warp_size};
  }

  /// Of the first phase.
  [[nodiscard]] __device__ __forceinline__ Index3 voxel_of(const Item& item, Index3 cell) const {
    const Index3 by = arguments_.output_step;
    return {(item.origin.d + cell.d) * by.d, (item.origin.h + cell.h) * by.h,
            (item.origin.w + cell.w) * by.w};
  }

  /// Each thread does one of its quad's voxels.
  __device__ __forceinline__ void locate(const Item& item, int thread, int voxel) const {
    const Tile& tile = arguments_.layout.tile;
    const Index3 cell = tile.cell(item, warp_ / 4 * shape.patches + voxel / 2 % shape.patches,
                                  warp_ % 4 * 16 + voxel % 2 * 8 + thread % warp_size / 4);
    std::uint32_t gaps = 0xf0U | (tile.holds(cell) ? 0 : no_cell);
    const auto check = [&](int Index3::*axis, Gap last) {
      const int later = arguments_.cells.*axis - 1 - item.origin.*axis - cell.*axis;
      gaps |= later < 0 ? no_cell : (later == 0 ? last : 0);
    };
    check(&Index3::d, last_d);
    check(&Index3::h, last_h);
    check(&Index3::w, last_w);
    const TensorRef& store = program_.store;
    const std::int64_t element =
        stride_times(sample_of(item), store.n) + store.offset(voxel_of(item, cell));
    VoxelTable& table = scratch_.fixed().voxels;
    const int entry = thread / 4 * OwnPiece::entries + voxel;
    table.gaps[entry] = static_cast<std::uint8_t>(gaps);
    table.cells[entry] = packed_cell(cell);
    table.stores[entry] = static_cast<char*>(store.data) + element * stored_bytes<float>(store);
  }

  const Arguments& arguments_;
  const Program& program_;
  Scratch scratch_;
  int warp_;
  int thread_;  ///< by way of a shuffle, or ptxas reads a slow special register each time
  int duties_;
};

}  // namespace voxfuse::detail::cuda::pipelined
