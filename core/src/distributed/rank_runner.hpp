// A rank's schedule with its memory.
#pragma once

#include <array>
#include <exception>
#include <memory>
#include <vector>

#include "distributed/rank_schedule.hpp"
#include "network/conversion.hpp"
#include "network/runner.hpp"

namespace voxfuse::detail {

class RankRunner {
 public:
  /// Does not communicate. It shares the buffers of an `earlier` one, if any, which it replaces.
  RankRunner(std::shared_ptr<const Device> device, std::shared_ptr<Peers> peers,
             RankSchedule schedule, bool converts, const RankRunner* earlier);

  /// Without the pieces' schedules, and without any tensor of the caller's.
  [[nodiscard]] const RankSchedule& schedule() const { return schedule_; }
  [[nodiscard]] const Peers& peers() const { return *peers_; }
  [[nodiscard]] const Runner& piece(std::size_t sweep, std::size_t index) const {
    return *runners_[sweep][index];
  }
  [[nodiscard]] std::size_t memory_bytes() const;

  void execute(const Ports& ports) const;

 private:
  using Home = RankBuffer::Home;
  /// Where the library's own buffers lie.
  struct Memory {
    std::shared_ptr<std::byte> on_device{};
    std::shared_ptr<std::byte> on_host{};  ///< of messages, if MPI cannot take the device's
    std::size_t bytes = 0;
  };

  [[nodiscard]] const Memory& memory(Home home) const {
    return memories_[static_cast<std::size_t>(home)];
  }
  void allocate_memory(const RankRunner* earlier);
  void bind(const Ports& ports) const;
  [[nodiscard]] Borrowed locate(const RankSweep::Slot& slot) const;
  void copy(const std::vector<RankSweep::Copy>& copies) const;
  void compute(std::size_t sweep, std::size_t piece) const;
  void run_sweep(std::size_t index) const;
  void join(const RankSweep::Total& total) const;

  std::shared_ptr<const Device> device_;
  std::shared_ptr<Peers> peers_;
  RankSchedule schedule_;
  NetworkSchedule local_ports_;  ///< only its ports are set: those of which this rank has a part
  std::unique_ptr<const Conversion> conversion_;
  std::shared_ptr<std::byte> converted_;
  std::array<Memory, 4> memories_;
  std::vector<std::vector<std::unique_ptr<const Runner>>> runners_;
  // Of the call in progress.
  mutable std::vector<Borrowed> tensors_;  ///< one for each buffer
  mutable std::vector<bool> holds_integers_;
  /// A rank that has failed computes no more, but still sends and receives until all can throw.
  mutable std::exception_ptr failure_;
};

}  // namespace voxfuse::detail
