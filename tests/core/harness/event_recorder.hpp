#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <mutex>
#include <string_view>

#include "core/harness/planned.hpp"

namespace voxfuse::test {

/// Collects Kokkos Tools events while it lives. Kokkos reports fences from version 3.5 on.
class EventRecorder {
 public:
  explicit EventRecorder(Events& events) : previous_(Kokkos::Tools::Experimental::get_callbacks()) {
    namespace tools = Kokkos::Tools::Experimental;
    destination() = &events;
    tools::set_begin_parallel_for_callback(on_kernel);
    tools::set_begin_parallel_reduce_callback(on_kernel);
    tools::set_begin_parallel_scan_callback(on_kernel);
    tools::set_allocate_data_callback(on_allocation);
    tools::set_begin_fence_callback(on_fence);
  }
  EventRecorder(const EventRecorder&) = delete;
  EventRecorder(EventRecorder&&) = delete;
  EventRecorder& operator=(const EventRecorder&) = delete;
  EventRecorder& operator=(EventRecorder&&) = delete;
  ~EventRecorder() {
    Kokkos::Tools::Experimental::set_callbacks(previous_);
    destination() = nullptr;
  }

 private:
  static Events*& destination() {
    static Events* events = nullptr;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)
    return events;
  }

  static void on_kernel(const char* label, std::uint32_t /*device*/, std::uint64_t* /*id*/) {
    destination()->kernels.emplace_back(label);
  }

  static void on_allocation(Kokkos::Tools::SpaceHandle /*space*/, const char* label,
                            const void* /*address*/, std::uint64_t bytes) {
    // Kokkos reports an allocation of no bytes for each team kernel on CUDA.
    if (bytes == 0) return;
#if KOKKOS_VERSION < 40000
    // Its OpenMP back end takes scratch without a label, on all threads at once.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    if (std::string_view(label) == "[unlabeled]") label = "Kokkos::scratch";
#endif
    destination()->allocations.emplace_back(label);
  }

  static void on_fence(const char* label, std::uint32_t /*device*/, std::uint64_t* /*id*/) {
    // Kokkos itself fences before it reports a kernel to a tool.
    if (std::string_view(label).starts_with("Kokkos::Tools::")) return;
    // The Threads back end joins its pool in each launch.
    if (std::string_view(label).starts_with("Kokkos::ThreadsInternal::fence")) return;
    destination()->fences.emplace_back(label);
  }

  Kokkos::Tools::Experimental::EventSet previous_;
};

}  // namespace voxfuse::test
