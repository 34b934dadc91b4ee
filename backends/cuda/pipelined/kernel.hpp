// A persistent team on each multiprocessor, whose warpgroups have roles:
//
//   input ---> converter 0 ---> [tile][tile] --+--> consumer 0 --> epilogue
//         \--> converter 1 ---> [tile][tile] --+--> consumer 1 --> epilogue
//   weights ---(bulk copies)--> [chain][chain]-+
//
// A *stage* is some channels of one input plane of a tile (tile.hpp). Voxels are the rows of a
// product, and output channels its columns (columns.hpp). A team keeps one block of columns.
#pragma once

#include "cuda/large_scratch.hpp"
#include "cuda/pipelined/converter.hpp"
#include "cuda/pipelined/epilogue.hpp"
#include "cuda/pipelined/products.hpp"

namespace voxfuse::detail::cuda::pipelined {

inline constexpr int team_threads = (consumers + converters) * group_threads;

KOKKOS_FORCEINLINE_FUNCTION constexpr int next_divisor(int number, int divisor, int step) {
  return number % (divisor + step) == 0 ? divisor + step
                                        : next_divisor(number, divisor + step, step);
}

template <int Shape, bool Splits>
struct Kernel : Arguments {
  static constexpr int units = kernel_shapes[Shape].columns / unit_channels;
  /// Together they are all that a multiprocessor has.
  static constexpr int consumer_registers = units * kernel_shapes[Shape].patches > 8 ? 176 : 168;
  static constexpr int converter_registers = 256 - consumer_registers;

  __device__ __forceinline__ void operator()(const CudaTeam& team) const {
    const Scratch given{layout, static_cast<char*>(team.team_shmem().get_shmem(0))};
    __builtin_assume(__isShared(given.start));
    const bool scales = prepare(given, tables.jobs[team.league_rank()], team.team_rank());
    publish_to_tensor_cores();
    const int any_scales = __syncthreads_or(scales ? 1 : 0);
    if (team.team_rank() % warp_size == 0) given.fixed().leading.scales = any_scales;
    __syncwarp();
    // ptxas would rather read the address from a slow special register, again and again, than keep
    // it.
    const Scratch scratch{layout, scratch_at(given.fixed().own_address)};
    __builtin_assume(__isShared(scratch.start));
    const int warp = uniform(team.team_rank() / warp_size);
    if (warp < consumer_warps) {
      claim_registers<consumer_registers>();
      consume(scratch, warp);
    } else {
      give_up_registers<converter_registers>();
      Converter<Splits>(*this, scratch, warp / 4 - consumers).run();
    }
  }

  /// Returns whether this thread's channel has a leading step that does more than shift.
  __device__ __forceinline__ bool prepare(const Scratch& scratch, const Job& job,
                                          int thread) const {
    Fixed& fixed = scratch.fixed();
    const ScratchMap& map = layout.scratch;
    if (thread == team_threads - 1) {
      fixed.job = job;
      fixed.own_address = shared_address(&fixed);
    }
    if (thread < converters * layout.tile_slots) {
      TileSlot& slot = *scratch.at<TileSlot>(Cursor::first_tile(map, thread).offset);
      init_barrier(slot.full, 1);
      init_barrier(slot.empty, consumer_warps);
    }
    if (thread < layout.weight_slots) {
      WeightSlot& slot = *scratch.at<WeightSlot>(map.weights + thread * map.weight_bytes);
      init_barrier(slot.full, 1);
      slot.releases = 0;
    }
    if (thread / group_threads == consumers)
      fixed.shares[thread % group_threads] = share_of(layout, thread % group_threads);
    return thread < job.units * unit_channels &&
           prepare_channel(fixed, tables.units[job.first_unit + thread / unit_channels], thread);
  }

  __device__ __forceinline__ bool prepare_channel(Fixed& fixed, const Unit& unit,
                                                  int thread) const {
    const int channel = thread % unit_channels;
    Affine<float> by{-0.0F, 1, -0.0F, 0};
    if (leading_steps > 0)
      by = program.instructions[0].operand.template at<const Affine<float>>(
          0, 0)[unit.first_channel + channel];
    fixed.leading.unscale[thread] = unit.unscale[channel];
    fixed.leading.shift[thread] = by.shift;
    fixed.leading.scale[thread] = by.scale;
    fixed.leading.offset[thread] = by.offset;
    const TensorRef& store = program.store;
    const std::int64_t element =
        stride_times(unit.first_channel, store.c) + store.offset(unit.phase);
    if (channel == 0) {
      fixed.places[thread / unit_channels] = {element * stored_bytes<float>(store),
                                              unit.first_channel, unit.channels, unit.phase,
                                              unit.phase_number};
    }
    return channel < unit.channels && (by.scale != 1 || by.offset != 0);
  }

  __device__ __forceinline__ void consume(const Scratch& scratch, int warp) const {
    const Job& job = scratch.job();
#pragma unroll 1
    for (int slot = warp; slot < lesser(job.chains, layout.weight_slots); slot += consumer_warps) {
      fetch_chain(
          *this, scratch,
          *scratch.at<WeightSlot>(layout.scratch.weights + slot * layout.scratch.weight_bytes),
          tables.first_chains[job.first_slot + slot]);
    }
    Products<Shape, Splits> products(*this, scratch, warp / 4);
    const Turns<Shape> turns{warp / 4};
    turns.begin();
    const int stages = uniform(job.stages);
    const int job_units = uniform(job.units);
#pragma unroll 1
    for (int item = uniform(job.first_item); item < layout.items; item += uniform(job.teams)) {
      // Made anew each time, so that nothing of it stays in registers during the products.
      const auto epilogue = [&] { return Epilogue<Shape>(*this, scratch, item, warp); };
      epilogue().begin_item();
      const int steps = uniform(scratch.steps_of(layout.tile.item(item)));
      Totals<Shape> totals = {};
#pragma unroll 1
      for (int step = 1 - layout.banks; step < steps; ++step) {
        products.add_step(totals, stages);
        if (step >= 0) {
          turns.before_epilogue();
#pragma unroll 1
          for (int unit = 0; unit < job_units; unit += kernel_shapes[Shape].piece_units())
            epilogue().end_piece(totals, step, unit);
          turns.after_epilogue();
        }
        move_banks(totals);
      }
      epilogue().end_item(steps);
    }
    turns.end();
    products.drain();
  }

  template <int By = kernel_shapes[Shape].piece_units()>
  __device__ __forceinline__ void move_banks(Totals<Shape>& totals) const {
    if constexpr (By < units) {
      if (layout.block_units != By)
        return move_banks<next_divisor(units, By, kernel_shapes[Shape].piece_units())>(totals);
    }
#pragma unroll
    for (auto& patch : totals) {
#pragma unroll
      for (int i = 0; i < 8 * units; ++i)
        patch[i / 8][i % 8] = i / 8 + By < units ? patch[(i / 8 + By) % units][i % 8] : 0;
      pin_units(patch);
    }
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
