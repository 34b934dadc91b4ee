// The other ranks, as far as the core needs them. It has no MPI; `voxfuse::mpi` implements this.
#pragma once

#include <cstddef>
#include <exception>
#include <span>
#include <vector>

namespace voxfuse::detail {

/// All ranks make the same calls in the same order, from one thread.
class Peers {
 public:
  struct Message {
    int rank;
    std::span<std::byte> bytes;
  };

  virtual ~Peers() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  /// Whether messages may lie in a GPU's memory.
  [[nodiscard]] virtual bool takes_device_memory() const = 0;

  /// The bytes of every rank, in order. They are in host memory, and their sizes may differ.
  virtual std::vector<std::vector<std::byte>> gather(std::span<const std::byte> own) = 0;
  /// Messages between two ranks are matched in order. None goes from a rank to itself.
  virtual void start_exchange(std::span<const Message> sends,
                              std::span<const Message> receives) = 0;
  /// Lets them advance, without waiting.
  virtual void poll() = 0;
  virtual void finish_exchange() = 0;

  /// These two are the exception: a rank may call them at any time, and they do not wait.
  virtual void raise_alarm() = 0;
  [[nodiscard]] virtual bool hears_alarm() = 0;
  virtual void clear_alarms() = 0;
};

/// If any rank gives a failure, all throw that of the lowest such rank. Its text names that rank,
/// unless all failed alike. An Error keeps its argument.
void agree(Peers& peers, const std::exception_ptr& failure);

/// Runs `body` unless there is a failure already, and keeps what it throws as that.
template <class Body>
void attempt(std::exception_ptr& failure, const Body& body) {
  try {
    if (!failure) body();
  } catch (...) {
    failure = std::current_exception();
  }
}

/// Runs `body`, which must not communicate, and then agrees on what it threw.
template <class Body>
void on_all_ranks(Peers& peers, const Body& body) {
  std::exception_ptr failure;
  attempt(failure, body);
  agree(peers, failure);
}

}  // namespace voxfuse::detail
