// A persistent team on each multiprocessor, whose warpgroups have roles:
//
//   input ---> converter 0 ---> [tile][tile] --+--> consumer 0 --> epilogue
//         \--> converter 1 ---> [tile][tile] --+--> consumer 1 --> epilogue
//   weights ---(bulk copies)--> [chain][chain]-+
//
// Where there is little to stage, a third consumer takes the second converter's place.
//
// A *stage* is some channels of one input plane of a tile (tile.hpp). Voxels are the rows of a
// product, and output channels its columns (columns.hpp). A team keeps one block of columns.
#pragma once

#include "cuda/large_scratch.hpp"
#include "cuda/pipelined/converter.hpp"
#include "cuda/pipelined/epilogue.hpp"
#include "cuda/pipelined/products.hpp"

namespace voxfuse::detail::cuda::pipelined {

inline constexpr int team_threads = team_groups * group_threads;

template <int Shape, bool Splits>
struct Kernel : Arguments {
  static constexpr int units = kernel_shapes[Shape].columns / unit_channels;
  static constexpr int piece = kernel_shapes[Shape].piece_units;
  static constexpr int consumers = kernel_shapes[Shape].consumers;
  static constexpr int converters = team_groups - consumers;
  static constexpr int consumer_warps = consumers * group_warps;
  /// Together they are all that a multiprocessor has.
  static constexpr int consumer_registers =
      consumers == 3 ? 144 : (units * kernel_shapes[Shape].patches > 8 ? 176 : 168);
  static constexpr int converter_registers = (512 - consumers * consumer_registers) / converters;

  __device__ __forceinline__ void operator()(const CudaTeam& team) const {
    const Scratch given{layout, static_cast<char*>(team.team_shmem().get_shmem(0))};
    __builtin_assume(__isShared(given.start));
    const bool own_scales = prepare(given, tables.jobs[team.league_rank()], team.team_rank());
    publish_to_tensor_cores();
    const int all_duties = duties | (__syncthreads_or(own_scales ? 1 : 0) != 0 ? scales : 0);
    // ptxas would rather read the address from a slow special register, again and again, than keep
    // it.
    const Scratch scratch{layout, scratch_at(given.fixed().own_address)};
    __builtin_assume(__isShared(scratch.start));
    const int warp = uniform(team.team_rank() / warp_size);
    if (warp < consumer_warps) {
      claim_registers<consumer_registers>();
      consume(scratch, warp, uniform(all_duties));
    } else {
      give_up_registers<converter_registers>();
      Converter<Splits, converters>(*this, scratch, converters > 1 ? warp / 4 - consumers : 0)
          .run();
    }
  }

  /// Returns whether this thread's channel has a leading step that does more than shift.
  __device__ __forceinline__ bool prepare(const Scratch& scratch, const Job& job,
                                          int thread) const {
    Fixed& fixed = scratch.fixed();
    const ScratchMap& map = layout.scratch;
    if (thread == team_threads - 1) {
      fixed.job = job;
      fixed.scale = tables.scales[job.block];
      fixed.own_address = shared_address(&fixed);
    }
    if (thread < converters * layout.tile_slots) {
      TileSlot& slot = *scratch.at<TileSlot>(Cursor::first_tile(map, thread).offset());
      init_barrier(slot.full, 1);
      init_barrier(slot.empty, consumer_warps);
    }
    if (thread < converters) init_barrier(fixed.copied[thread], 1);
    if (thread < layout.weight_slots) {
      WeightSlot& slot = *scratch.at<WeightSlot>(map.weights + thread * map.weight_bytes);
      init_barrier(slot.full, 1);
      slot.releases = 0;
    }
    if (thread / group_threads == consumers)
      fixed.shares[thread % group_threads] = share_of(layout, thread % group_threads);
    if (thread >= layout.block_units * unit_channels) return false;
    copy_tables(scratch, job.block, thread);
    return prepare_channel(fixed, job.block, thread);
  }

  __device__ __forceinline__ void copy_tables(const Scratch& scratch, int block, int thread) const {
    const int strand = thread / strand_channels;
    const int channel = thread % strand_channels;
    int number = 0;
#pragma unroll 1
    for (std::uint32_t steps = tables_in_scratch; steps != 0; steps &= steps - 1) {
      const TensorRef& table = program.instructions[__ffs(static_cast<int>(steps)) - 1].operand;
      const int first =
          tables.strands[block * layout.block_units * unit_strands + strand].first_channel;
      scratch.table(number++,
                    strand / unit_strands)[channel * unit_strands + strand % unit_strands] =
          *(table.at<const Affine<float>>(0, 0) + first + channel);
    }
  }

  __device__ __forceinline__ bool prepare_channel(Fixed& fixed, int block, int thread) const {
    const int row = block * layout.block_units * unit_channels + thread;
    const Strand strand = tables.strands[row / strand_channels];
    const int channel = thread % strand_channels;
    fixed.leading.unscale[thread] =
        power_of_two(tables.rows[row].exponent - top_exponent - tables.scales[block].exponent);
    Affine<float> by{-0.0F, 1, -0.0F, 0};
    if (leading_steps > 0)
      by = program.instructions[0].operand.template at<const Affine<float>>(
          0, 0)[strand.first_channel + channel];
    fixed.leading.shift[thread] = by.shift;
    fixed.leading.scale[thread] = by.scale;
    fixed.leading.offset[thread] = by.offset;
    const TensorRef& store = program.store;
    const std::int64_t element =
        stride_times(strand.first_channel, store.c) + store.offset(strand.phase.offset);
    if (channel == 0) {
      fixed.places[thread / strand_channels] = {element * stored_bytes<float>(store), strand.gaps,
                                                strand.first_channel};
      fixed.phases[thread / strand_channels] = strand.phase;
    }
    return (strand.gaps & no_channel << channel) == 0 && (by.scale != 1 || by.offset != 0);
  }

  __device__ __forceinline__ void consume(const Scratch& scratch, int warp, int all_duties) const {
    const Job& job = scratch.job();
#pragma unroll 1
    for (int slot = warp; slot < lesser(job.chains, layout.weight_slots); slot += consumer_warps) {
      fetch_chain(
          *this, scratch,
          *scratch.at<WeightSlot>(layout.scratch.weights + slot * layout.scratch.weight_bytes),
          tables.first_chains[job.first_slot + slot]);
    }
    Products<Shape, Splits> products(*this, scratch, warp / 4);
    const Epilogue<Shape> epilogue(*this, scratch, warp, all_duties);
#pragma unroll 1
    for (int item = uniform(job.first_item); item < layout.items; item += uniform(job.teams)) {
      epilogue.begin_item(item);
      const int steps = uniform(scratch.steps_of(layout.tile.item(item)));
      Totals<Shape> totals = {};
#pragma unroll 1
      for (int step = 1 - layout.banks; step < steps; ++step) {
        products.add_step(totals);
        int unit = 0;
#pragma unroll 1
        do {
          __builtin_expect(step >= 0, 1) ? epilogue.end_piece(totals, step, unit)
                                         : epilogue.skip_piece(totals);
        } while ((unit += piece) < layout.block_units);
      }
      epilogue.end_item(item, steps);
    }
    products.end();
  }
};

template <bool Splits, int Shape = 0>
void launch_from(const std::string& label, const Kokkos::Cuda& exec, int teams,
                 const Arguments& arguments) {
  if constexpr (Shape + 1 < std::ssize(kernel_shapes)) {
    if (arguments.layout.shape > Shape)
      return launch_from<Splits, Shape + 1>(label, exec, teams, arguments);
  }
  launch_large_teams<team_threads>(label, exec, teams, arguments.layout.scratch.end,
                                   Kernel<Shape, Splits>{arguments});
}

template <bool Splits>
void launch_kernel(const std::string& label, const Kokkos::Cuda& exec, int teams,
                   const Arguments& arguments) {
  launch_from<Splits>(label, exec, teams, arguments);
}

}  // namespace voxfuse::detail::cuda::pipelined
