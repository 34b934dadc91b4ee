// How host passes run. A team is one core, and its scratch is meant for that core's second cache.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "host/prefetcher.hpp"

namespace voxfuse::detail::host {

inline constexpr int line_floats = line_bytes / sizeof(float);
/// Every team gets this much, and touches what it needs.
inline constexpr int scratch_floats = 1 << 20;

/// The work of a pass. It is behind a virtual call so that it is compiled once for all spaces.
class Teams {
 public:
  virtual ~Teams() = default;
  virtual void run(int team, float* scratch) const = 0;
};

template <class Body>
class TeamsOf final : public Teams {
 public:
  explicit TeamsOf(const Body& body) : body_(body) {}
  void run(int team, float* scratch) const override { body_(team, scratch); }

 private:
  Body body_;
};

using Launcher = std::function<void(const std::string& label, int count, const Teams&)>;

/// An odd number of cache lines, so that arrays so far apart fall into different sets.
inline std::int64_t odd_lines(std::int64_t floats) {
  return (divide_up(floats, line_floats) | 1) * line_floats;
}

/// Hands out consecutive parts of scratch, each on a cache line of its own.
class ScratchCursor {
 public:
  explicit ScratchCursor(float* scratch) : next_(scratch) {}

  template <class T>
  T* take(std::int64_t count) {
    T* const part = reinterpret_cast<T*>(next_);
    next_ += divide_up(count * std::int64_t{sizeof(T)}, line_bytes) * line_floats;
    return part;
  }

 private:
  float* next_;
};

}  // namespace voxfuse::detail::host
