// How every kernel is launched, shares out its work and takes its scratch.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <voxfuse/error.hpp>

#include "kernel/machine.hpp"

namespace voxfuse::detail {

inline constexpr int scratch_alignment = 16;

/// The scratch that one team can use.
template <class ExecutionSpace>
int scratch_limit(const ExecutionSpace& exec) {
  const Kokkos::TeamPolicy<ExecutionSpace> policy(exec, 1, 1);
  const auto offered = static_cast<int>(policy.scratch_size_max(0));
  return std::min(offered, Machine<ExecutionSpace>::team_scratch_bytes) - scratch_alignment;
}

/// On CUDA, Kokkos adds the size of the league to a team's rank, in an int.
inline constexpr std::int64_t max_teams = std::int64_t{1} << 30;

struct TooManyTeams : Error {
  explicit TooManyTeams(std::int64_t count)
      : Error("input", "needs " + std::to_string(count) + " teams in one pass"), teams(count) {}

  std::int64_t teams;
};

inline int league_size(std::int64_t teams) {
  if (teams > max_teams) throw TooManyTeams(teams);
  return static_cast<int>(teams);
}

/// `TeamsPerCore` caps the registers so that so many teams fit on one multiprocessor.
/// The label is a lasting string because making one would allocate.
template <int TeamsPerCore, class ExecutionSpace, class Kernel>
void launch_teams(const std::string& label, const ExecutionSpace& exec, int teams,
                  int scratch_bytes, const Kernel& kernel) {
  if (teams == 0) return;
  using M = Machine<ExecutionSpace>;
  using Bounds = Kokkos::LaunchBounds<M::team_size, M::occupancy_bound(TeamsPerCore)>;
  // Without this hint, large arguments go through constant memory, which makes the host wait.
  using Hint = Kokkos::Experimental::WorkItemProperty::HintLightWeight_t;
  Kokkos::TeamPolicy<ExecutionSpace, Bounds, Hint> policy(exec, teams, M::team_size);
  policy.set_scratch_size(0, Kokkos::PerTeam(scratch_bytes + scratch_alignment));
  Kokkos::parallel_for(label, policy, M::functor_of(kernel));
}

template <class T, class Team>
KOKKOS_FORCEINLINE_FUNCTION T* team_scratch(const Team& team, int bytes) {
  return static_cast<T*>(team.team_shmem().get_shmem_aligned(bytes, scratch_alignment));
}

/// Shares `count` items among the team. No barrier follows.
template <class M, class Team, class Body>
KOKKOS_FORCEINLINE_FUNCTION void for_each_item(const Team& team, int count, const Body& body) {
  VOXFUSE_KEEP_LOOP
  for (int item = M::afresh(team.team_rank()); item < count; item += M::team_size) body(item);
}

/// The same for the team's run of `each` among the items of a whole pass.
template <class M, class Team, class Body>
KOKKOS_FORCEINLINE_FUNCTION void for_own_items(const Team& team, std::int64_t items, int each,
                                               const Body& body) {
  const std::int64_t first = std::int64_t{team.league_rank()} * each;
  const auto count = static_cast<int>(lesser<std::int64_t>(items - first, each));
  for_each_item<M>(team, count, [&](int item) { body(first + item); });
}

}  // namespace voxfuse::detail
