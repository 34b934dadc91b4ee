#pragma once

#include <memory>
#include <utility>
#include <voxfuse/error.hpp>

namespace voxfuse::detail {

/// The state of a plan or a network, whose type only the library knows. It can only be moved.
template <class State>
class Owned {
 public:
  /// `argument` names its owner in the error after a move.
  explicit Owned(const char* argument) : argument_(argument) {}

  template <class... Arguments>
  void emplace(Arguments&&... arguments) {
    state_ = {new State(std::forward<Arguments>(arguments)...), [](State* it) { delete it; }};
  }
  State& operator*() const {
    if (!state_) throw Error(argument_, "was moved from");
    return *state_;
  }
  State* operator->() const { return &**this; }

 private:
  const char* argument_;
  std::unique_ptr<State, void (*)(State*)> state_{nullptr, nullptr};
};

}  // namespace voxfuse::detail
