// The part of a network that does not depend on the execution space, compiled into the library.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>
#include <voxfuse/detail/plan_base.hpp>
#include <voxfuse/graph.hpp>

namespace voxfuse::detail {

class Runner;

class NetworkBase {
 public:
  NetworkBase(const NetworkBase&) = delete;
  NetworkBase& operator=(const NetworkBase&) = delete;

  /// Those of the graph.
  [[nodiscard]] const std::vector<Graph::Port>& inputs() const;
  [[nodiscard]] const std::vector<Graph::Port>& outputs() const;
  /// Memory for inner tensors and for what passes hand to each other.
  [[nodiscard]] std::size_t workspace_bytes() const;
  /// The network's copy of the weights, and its tables. With the workspace, all that it allocates.
  [[nodiscard]] std::size_t constant_bytes() const;
  /// Twice the multiplications of the direct convolutions.
  [[nodiscard]] double flops() const;
  /// The fused passes, their engines and the memory needed. For people, not parsers.
  [[nodiscard]] std::string describe() const;

 protected:
  NetworkBase(std::shared_ptr<const Device> device, const Graph& graph,
              const NetworkOptions& options);
  NetworkBase(NetworkBase&& other) noexcept;
  NetworkBase& operator=(NetworkBase&& other) noexcept;
  ~NetworkBase();

  void enqueue(std::span<const NamedInput> inputs, std::span<const NamedOutput> outputs) const;
  [[nodiscard]] std::vector<PassTime> time_passes(std::span<const NamedInput> inputs,
                                                  std::span<const NamedOutput> outputs) const;

 private:
  [[nodiscard]] const Runner& runner() const;

  std::unique_ptr<const Runner> runner_;
};

}  // namespace voxfuse::detail
