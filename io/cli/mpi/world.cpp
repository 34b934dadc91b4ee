// The ranks of MPI_COMM_WORLD. Its errors end all of them, as is MPI's default.
#include <hdf5.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "ranks.hpp"

namespace voxfuse::cli::ranks {
namespace {

bool has_joined = false;
Place own_place;

/// Without a launcher, MPI would start a daemon first, which is slow and fails on some login nodes.
bool was_launched() {
  const char* alone = std::getenv("VOXFUSE_NO_MPI");
  if (alone != nullptr && *alone != '\0' && std::string(alone) != "0") return false;
  constexpr std::array variables{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK",   "PMI_RANK",
                                 "MV2_COMM_WORLD_SIZE",  "PALS_RANKID", "ALPS_APP_PE"};
  const char* tasks = std::getenv("SLURM_STEP_NUM_TASKS");
  return (tasks != nullptr && std::string(tasks) != "1") ||
         std::ranges::any_of(variables, [](const char* name) { return std::getenv(name); });
}

/// MPI's own waits spin, and would take cores from a rank that still works.
void wait_for_all() {
  using namespace std::chrono_literals;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  const auto start = std::chrono::steady_clock::now();
  for (int done = 0; done == 0;) {
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (std::chrono::steady_clock::now() - start > 1ms) std::this_thread::sleep_for(200us);
  }
}

}  // namespace

void join() {
  if (!was_launched()) return;
  H5open();  // before MPI, or HDF5 has MPI_Finalize run the clean-up that main() switches off
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  has_joined = true;
  MPI_Comm_rank(MPI_COMM_WORLD, &own_place.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &own_place.count);
}

void leave() {
  if (!has_joined) return;
  wait_for_all();  // a launcher kills the first rank, message and all, once another has failed
  MPI_Finalize();
}

Place place() { return own_place; }

std::vector<std::string> exchange(const std::string& bytes) {
  if (is_alone()) return {bytes};
  wait_for_all();
  const auto length = static_cast<int>(bytes.size());
  std::vector<int> lengths(own_place.count);
  MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, MPI_COMM_WORLD);
  std::vector<int> starts(lengths.size());
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  std::string all(starts.back() + lengths.back(), '\0');
  MPI_Allgatherv(bytes.data(), length, MPI_CHAR, all.data(), lengths.data(), starts.data(),
                 MPI_CHAR, MPI_COMM_WORLD);
  std::vector<std::string> parts(lengths.size());
  for (std::size_t rank = 0; rank < parts.size(); ++rank) {
    parts[rank] = all.substr(starts[rank], lengths[rank]);
  }
  return parts;
}

}  // namespace voxfuse::cli::ranks
