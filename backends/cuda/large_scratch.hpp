// Launches a team functor with more level 0 scratch than Kokkos allows before 5.2. It serves later
// versions too, as Kokkos' own loop over the league makes large kernels spill.
#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>
#include <voxfuse/error.hpp>

namespace voxfuse::detail::cuda {

using CudaTeam = Kokkos::TeamPolicy<Kokkos::Cuda>::member_type;

template <int Threads, int Teams, class Functor>
__global__ __launch_bounds__(Threads, Teams) void run_team(const __grid_constant__ Functor functor,
                                                           int scratch_bytes) {
  // NOLINTNEXTLINE(bugprone-dynamic-static-initializers): it has no initialiser
  extern __shared__ __align__(128) char team_memory[];
  functor(CudaTeam(team_memory, 0, scratch_bytes, nullptr, 0, static_cast<int>(blockIdx.x),
                   static_cast<int>(gridDim.x)));
}

/// As `Kokkos::parallel_for`, with registers for so many `Teams` at once. Team scratch starts on
/// 128 bytes. None is set aside for Kokkos' collectives.
template <int Threads, int Teams = 1, class Functor>
void launch_large_teams(const std::string& label, const Kokkos::Cuda& exec, int teams,
                        int scratch_bytes, const Functor& functor) {
  if (teams == 0) return;
  const auto check = [&](cudaError_t status) {
    if (status != cudaSuccess)
      throw Error("device", "cannot launch " + label + ": " + cudaGetErrorString(status));
  };
  const auto* const kernel = reinterpret_cast<const void*>(run_team<Threads, Teams, Functor>);
  check(cudaSetDevice(exec.cuda_device()));
  // Always the most, so that plans on other threads do not lower it.
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(exec.cuda_device_prop().sharedMemPerBlockOptin)));
  std::uint64_t id = 0;
  Kokkos::Tools::beginParallelFor(label, Kokkos::Tools::Experimental::device_id(exec), &id);
  void* arguments[] = {const_cast<Functor*>(&functor), &scratch_bytes};
  const cudaError_t status = cudaLaunchKernel(kernel, dim3(teams), dim3(1, Threads), arguments,
                                              scratch_bytes, exec.cuda_stream());
  Kokkos::Tools::endParallelFor(id);
  check(status);
}

}  // namespace voxfuse::detail::cuda
