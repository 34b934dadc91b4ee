#pragma once

#include <memory>
#include <utility>
#include <voxfuse/error.hpp>

namespace voxfuse::detail {

[[nodiscard]] bool kokkos_is_running() noexcept;

/// The state of a plan or a network, whose type only the library knows. It can only be moved.
template <class State>
class Owned {
 public:
  /// `argument` names its owner in the error after a move.
  explicit Owned(const char* argument) : argument_(argument) {}

  template <class... Arguments>
  void emplace(Arguments&&... arguments) {
    state_ = {new State(std::forward<Arguments>(arguments)...), [](State* it) {
                // After its end, Kokkos aborts if memory is freed or an instance is touched.
                if (kokkos_is_running()) delete it;
              }};
  }
  State& operator*() const {
    if (!state_) throw Error(argument_, "was moved from");
    if (!kokkos_is_running())
      throw Error(argument_, "is used after Kokkos::finalize; call that after the last use");
    return *state_;
  }
  State* operator->() const { return &**this; }

 private:
  const char* argument_;
  std::unique_ptr<State, void (*)(State*)> state_{nullptr, nullptr};
};

}  // namespace voxfuse::detail
