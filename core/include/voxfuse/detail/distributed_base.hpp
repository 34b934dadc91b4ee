// The part of `mpi::Network` that depends on neither the execution space nor MPI.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>
#include <voxfuse/box.hpp>
#include <voxfuse/detail/network_base.hpp>
#include <voxfuse/mpi/options.hpp>

namespace voxfuse::detail {

class Peers;
class RankRunner;

/// See `mpi::even_block`.
[[nodiscard]] Box even_block_of(const Graph& graph, int rank, int ranks);

class DistributedBase {
 public:
  DistributedBase(const DistributedBase&) = delete;
  DistributedBase& operator=(const DistributedBase&) = delete;

  /// Those of the graph, with the shapes of the whole volume.
  [[nodiscard]] const std::vector<Graph::Port>& inputs() const;
  [[nodiscard]] const std::vector<Graph::Port>& outputs() const;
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
  DistributedBase(DistributedBase&& other) noexcept;
  DistributedBase& operator=(DistributedBase&& other) noexcept;
  ~DistributedBase();

  void run(std::span<const NamedInput> inputs, std::span<const NamedOutput> outputs) const;

 private:
  [[nodiscard]] const RankRunner& runner() const;

  std::unique_ptr<const RankRunner> runner_;
};

}  // namespace voxfuse::detail
