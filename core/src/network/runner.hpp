// A network's schedule with its memory: what a Network holds.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "network/ports.hpp"
#include "network/tables.hpp"
#include "plan/executor.hpp"

namespace voxfuse::detail {

class Runner {
 public:
  /// Is called with a partition, and the number of a launch within it.
  using PartitionLaunched = std::function<void(std::size_t, std::size_t)>;

  /// Without a pool, only its own layers share weights.
  Runner(std::shared_ptr<const Device> device, NetworkSchedule network,
         const NetworkOptions& options, WeightPool* pool = nullptr);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  /// Waits, since passes may still use the memory.
  ~Runner();

  [[nodiscard]] const Device& device() const { return *device_; }
  /// Without the plans' schedules, and without any tensor of the caller's.
  [[nodiscard]] const NetworkSchedule& network() const { return network_; }
  /// Null unless the partition is `Fused`.
  [[nodiscard]] const Executor* executor(std::size_t partition) const {
    return executors_[partition].get();
  }
  [[nodiscard]] std::size_t constant_bytes() const;
  [[nodiscard]] Precedents precedents() const;

  void set_workspace(const Workspace& workspace) { workspace_.lend(workspace); }
  /// Takes the tensors of a partitioning that differs from its own in their values alone, and
  /// packs those of the `changed` partitions.
  void set_constants(const Partitioning& fresh, const std::vector<bool>& changed, WeightPool& pool,
                     bool has_siblings);
  /// Checks the tensors, and keeps them for `run_partitions`.
  void bind(const Ports& ports) const;
  void run_partitions(const PartitionLaunched& launched) const;
  /// In the order of the ports, and unchecked. Inputs have the strides that were planned.
  void run(std::span<const Borrowed> inputs, std::span<const Borrowed> outputs) const;

 private:
  struct Bound {
    Borrowed tensor{};
    bool holds_integers = false;
  };

  void let_go_of_tensors();
  [[nodiscard]] Borrowed locate(const Place& place) const;
  void run_plan(std::size_t index, const PartitionLaunched& launched) const;
  void run_move(const Resampling& resampling, std::size_t index) const;
  void run_move(const Pick& pick, std::size_t index) const;
  void run_move(const Merge& merge, std::size_t index) const;
  void run_move(const Correlation& how, std::size_t index) const;
  template <class Work>
  void run_move(const Work& work, std::size_t index) const;

  std::shared_ptr<const Device> device_;
  NetworkSchedule network_;
  /// Before the constants, so that a network that cannot fit is refused before they are copied.
  WorkspaceSlot workspace_;
  NetworkTables tables_;
  Misfits misfits_;
  std::vector<std::unique_ptr<Executor>> executors_;
  mutable std::vector<Bound> inputs_;  ///< of the call in progress
  mutable std::vector<Bound> outputs_;
  mutable std::vector<NamedInput> operands_;  ///< room for those of any partition
};

/// One line for each launch of a partition.
std::vector<std::string> launch_texts(const Runner& runner, std::size_t partition);
std::string describe(const Runner& runner);

}  // namespace voxfuse::detail
