// The part of `mpi::Network` that depends on neither the execution space nor MPI.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>
#include <voxfuse/box.hpp>
#include <voxfuse/detail/network_base.hpp>
#include <voxfuse/detail/owned.hpp>
#include <voxfuse/mpi/options.hpp>

namespace voxfuse::detail {

class Peers;
class RankState;

/// See `mpi::even_block`.
[[nodiscard]] Box even_block_of(const Graph& graph, int rank, int ranks);

class DistributedBase {
 public:
  /// Takes this rank's `input_box` and `output_box` of each tensor, and returns when its outputs
  /// are written. It allocates no device memory. An output may have any layout.
  void execute(NamedList<NamedInput> inputs, NamedList<NamedOutput> outputs) const;
  /// As for a `Network`, with the same whole weights on all ranks. It plans again, but keeps the
  /// memory of the values.
  void set_weights(NamedList<NamedInput> weights);

  /// Those of the graph, with the shapes of the whole volume.
  [[nodiscard]] const std::vector<Graph::Port>& inputs() const;
  [[nodiscard]] const std::vector<Graph::Port>& outputs() const;
  [[nodiscard]] const std::vector<Graph::Port>& weights() const;
  /// The part of that tensor which this rank's View holds. It may be empty. If the tensor has the
  /// volume's extents it is the rank's block, and if it has no voxels every rank holds all of it.
  [[nodiscard]] Box input_box(const std::string& name) const;
  [[nodiscard]] Box output_box(const std::string& name) const;
  /// All that this rank allocates on its device.
  [[nodiscard]] std::size_t memory_bytes() const;
  /// The halos that this rank sends in one `execute`.
  [[nodiscard]] std::size_t halo_bytes() const;
  /// This rank's sweeps, messages and passes. For people, not parsers.
  [[nodiscard]] std::string describe() const;

 protected:
  DistributedBase(std::shared_ptr<const Device> device, const std::shared_ptr<Peers>& peers,
                  const Graph& graph, const Box& block, const mpi::NetworkOptions& options);

 private:
  Owned<RankState> state_{"network"};
};

}  // namespace voxfuse::detail
