// The networks of voxfuse::mpi behind plain data. All ranks call these together, so tests use
// CHECK and never REQUIRE, which would leave the others waiting.
#pragma once

#include <mpi.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>
#include <voxfuse/box.hpp>

#include "core/harness/planned.hpp"
#include "core/reference/model.hpp"

namespace voxfuse::test {

struct RankSetup {
  std::optional<Box> block{};  ///< an even one if not given
  /// Its layouts and `math` count.
  Setup common{};
  std::optional<bool> channels_last{};
  MPI_Comm communicator = MPI_COMM_WORLD;
  bool declares_output_layout = false;  ///< which is then `right` or `left`
};

/// What one rank has of an output.
struct OutputPart {
  Array values{};  ///< of the whole output, with zeros where the rank has none
  Array counts{};  ///< how often it wrote each
};

struct RankRun {
  std::vector<OutputPart> outputs{};
  std::vector<Box> boxes{};  ///< of the outputs
  std::size_t stray_writes = 0;
  Events events{};  ///< of the first `execute`
  bool repeats_exactly = true;
  std::size_t halo_bytes = 0;
  std::size_t memory_bytes = 0;
  std::string description{};
};

/// Executes twice. The weights are overwritten with NaN before that.
[[nodiscard]] RankRun run_distributed(const Model& model, const RankSetup& setup);
/// For float32 or float64, with a budget of so many times the least that would do. The readers
/// call `reading` first.
RankRun run_streamed(const Model& model, double times_least,
                     const std::function<void()>& reading = {});

/// Checks the outputs of all ranks together against the reference, and that each element has one
/// owner, or the same bits on all ranks.
void check_outputs(const Model& model, const RankRun& run, const RankSetup& setup = {});
/// Also checks the memory around the tensors, and that `execute` does not allocate.
RankRun check(const Model& model, const RankSetup& setup = {});

[[nodiscard]] int rank_in(MPI_Comm communicator = MPI_COMM_WORLD);
[[nodiscard]] int ranks_in(MPI_Comm communicator = MPI_COMM_WORLD);

/// Of the first input.
[[nodiscard]] Shape volume_of(const Model& model);
/// This rank's slab along d, h or w. Rank r starts at `starts[r]`; the last takes the rest.
[[nodiscard]] Box slab(const Model& model, std::size_t along, const Extents& starts);
/// From cutting a block in two again and again. They form no grid, and some may be empty.
[[nodiscard]] Box random_block(const Model& model, std::uint64_t seed);

}  // namespace voxfuse::test
