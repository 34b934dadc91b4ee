// What a Network holds: a runner, and around it the conversion of ports and the named weights.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "network/conversion.hpp"
#include "network/named_weights.hpp"
#include "network/runner.hpp"

namespace voxfuse::detail {

class NetworkState {
 public:
  /// It shares weights with the sibling, unless that is null.
  NetworkState(std::shared_ptr<const Device> device, const Graph& graph,
               const NetworkOptions& options, const NetworkState* sibling);

  /// As the graph declares them.
  [[nodiscard]] const std::vector<Graph::Port>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<Graph::Port>& outputs() const { return outputs_; }
  [[nodiscard]] const std::vector<Graph::Port>& weights() const { return weights_.ports(); }
  [[nodiscard]] const Runner& runner() const { return planned_->runner; }
  [[nodiscard]] std::size_t conversion_bytes() const { return planned_->conversion.bytes(); }

  void enqueue(const Ports& ports, const Runner::PartitionLaunched& launched) const;
  void set_workspace(const Workspace& workspace);
  void set_weights(std::span<const NamedInput> values);

 private:
  struct Planned {
    Planned(const std::shared_ptr<const Device>& device, NetworkSchedule network,
            const NetworkOptions& options, bool converts, WeightPool& pool);
    void lend_to_runner(const Device& device);

    Conversion conversion;
    WorkspaceSlot workspace;  ///< the conversion's buffers, and then the runner's
    Runner runner;
  };

  [[nodiscard]] std::shared_ptr<WeightPool> pool_for(const Device& device) const;
  [[nodiscard]] Graph as_it_runs(const Graph& graph) const;
  void plan(const Graph& graph, const Precedents& precedents);

  std::shared_ptr<const Device> device_;
  std::vector<Graph::Port> inputs_;
  std::vector<Graph::Port> outputs_;
  std::optional<ElementType> converted_;
  NetworkOptions options_;
  std::shared_ptr<WeightPool> pool_;
  NamedWeights weights_;
  std::string structure_;
  std::unique_ptr<Planned> planned_;
};

}  // namespace voxfuse::detail
