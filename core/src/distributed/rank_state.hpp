// What an mpi::Network holds: a runner, and all that it takes to make it again for new weights.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "distributed/rank_runner.hpp"
#include "network/named_weights.hpp"

namespace voxfuse::detail {

/// If the constructor or `set_weights` throws on one rank, it throws on all.
class RankState {
 public:
  RankState(std::shared_ptr<const Device> device, std::shared_ptr<Peers> peers, const Graph& graph,
            const Box& block, mpi::NetworkOptions options);

  void set_weights(std::span<const NamedInput> values);
  [[nodiscard]] const RankRunner& runner() const { return *runner_; }

  const std::vector<Graph::Port> inputs;
  const std::vector<Graph::Port> outputs;
  const std::vector<Graph::Port> weights;

 private:
  void plan(const Graph& graph);

  std::shared_ptr<const Device> device_;
  std::shared_ptr<Peers> peers_;
  Box block_;
  mpi::NetworkOptions options_;
  std::optional<ElementType> converted_;
  WeightPool pool_;
  std::unique_ptr<NamedWeights> named_;
  std::unique_ptr<const RankRunner> runner_;
};

}  // namespace voxfuse::detail
