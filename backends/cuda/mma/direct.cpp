#include <span>

#include "cuda/mma/direct_kernel.hpp"
#include "cuda/mma/launch.hpp"

namespace voxfuse::detail::cuda {

bool suits_direct_kernel(const MmaTiling& tiling, const Program& program) {
  if (program.store.data || program.pooling.target.data) return false;
  for (const Instruction& instruction : std::span(program.instructions, program.steps)) {
    if (!suits_registers(instruction.op) && instruction.op != Op::function) return false;
  }
  if (program.across == Across::channels) {
    return tiling.channel_warps == 1 && program.reducer != Reducer::exponentials;
  }
  // Each warp needs a slot of its own among the partials.
  return program.reducer == Reducer::moments && !program.needs_tiny_variance &&
         std::int64_t{tiling.stacks} * (team_warps / tiling.channel_warps) <= tiling.slices;
}

void launch_direct(const std::string& label, const Kokkos::Cuda& exec,
                   const MmaArguments& arguments) {
  with_warp_shape(arguments.tiling, [&](auto shape) {
    using Warp = decltype(shape);
    const auto launch = [&](const auto& kernel) {
      launch_teams<4>(label, exec, kernel.tiling.teams, kernel.tiling.scratch_bytes, kernel);
    };
    if (arguments.program.across == Across::voxels) {
      launch(MmaDirectKernel<Warp::cells, Warp::format, Across::voxels>{arguments});
    } else {
      launch(MmaDirectKernel<Warp::cells, Warp::format, Across::channels>{arguments});
    }
  });
}

}  // namespace voxfuse::detail::cuda
