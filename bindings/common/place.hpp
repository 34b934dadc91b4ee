// Where work runs: the host's threads, or a stream of a GPU. Kokkos stays behind this header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <voxfuse/detail/plan_base.hpp>

namespace voxfuse::bindings {

/// A device as DLPack names it.
struct Location {
  enum Kind { host = 1, cuda = 2, rocm = 10 };

  int kind = host;
  int index = 0;

  bool operator==(const Location&) const = default;
};

/// Of Kokkos' default execution space.
[[nodiscard]] Location default_location();

[[nodiscard]] bool has_openmp();
/// As many as OpenMP gives the calling thread, which is what `torch.set_num_threads` sets.
[[nodiscard]] int host_threads();

/// Finalizes it if a place has started it.
void stop_kokkos();

/// Its callers take turns.
class Place {
 public:
  /// On the host or on a GPU of the default kind. Starts Kokkos unless the caller has.
  Place(Location location, std::uintptr_t stream, int threads);

  [[nodiscard]] Location location() const { return location_; }
  [[nodiscard]] const char* space_name() const;
  [[nodiscard]] MemoryKind memory() const {
    return location_.kind == Location::host ? MemoryKind::host : MemoryKind::device;
  }
  [[nodiscard]] const std::shared_ptr<const detail::Device>& device() const { return device_; }

  /// All that reaches Kokkos goes through this, from any thread.
  void run(const std::function<void()>& work) const;

  /// Within `run`, on the host's threads.
  [[nodiscard]] bool are_equal(std::span<const std::byte> one, const std::byte* other) const;
  /// Likewise within `run`. Both wait for the stream.
  void download(std::span<std::byte> target, const void* source) const;
  void wait() const;

 private:
  struct Instances;

  Location location_;
  int threads_;
  std::shared_ptr<const Instances> instances_;
  std::shared_ptr<const detail::Device> device_;
};

}  // namespace voxfuse::bindings
