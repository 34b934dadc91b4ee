// Arrays in the memory of Kokkos' default execution space. The commands reach Kokkos only through
// headers like this one, which do not include it, so that they need no device compiler.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "storage.hpp"

namespace voxfuse::cli {

/// Starts Kokkos unless it is running, and stops it only if it started it.
class Runtime {
 public:
  Runtime();
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime();

 private:
  bool started_here_;
};

/// As "Cuda" or "OpenMP". These three work before Kokkos starts.
[[nodiscard]] std::string backend_name();
[[nodiscard]] bool backend_is_host();
[[nodiscard]] std::string kokkos_version();

/// A SYCL device may be one, and its memory is then the host's. Needs a `Runtime`.
[[nodiscard]] bool device_is_cpu();

/// Copies share the memory.
class DeviceArray {
 public:
  /// Leaves the values unset. `name` is for the label and for messages.
  DeviceArray(const std::string& name, ElementType type, const Placement& placement);
  DeviceArray(const std::string& name, ElementType type, const Shape& shape)
      : DeviceArray(name, type, place_row_major(shape)) {}

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] ElementType type() const noexcept { return type_; }
  [[nodiscard]] const Placement& placement() const noexcept { return placement_; }
  [[nodiscard]] const Shape& shape() const noexcept { return placement_.shape; }
  [[nodiscard]] bool is_row_major() const { return placement_ == place_row_major(shape()); }
  /// Both are without the ghost cells.
  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] void* data() const;
  /// It shares the memory.
  [[nodiscard]] Tensor tensor() const {
    return {data(),
            {type_, shape(), placement_.strides},
            backend_is_host() ? MemoryKind::host : MemoryKind::device,
            memory_};
  }
  /// The whole allocation, as one axis.
  [[nodiscard]] DeviceArray flat() const;

  /// For a row-major array. `produce` fills host memory, which then is, or is copied to, the array.
  void write_from_host(const std::function<void(void*)>& produce) const;
  void read_on_host(const std::function<void(const void*)>& consume) const;

 private:
  std::string name_;
  ElementType type_;
  Placement placement_;
  std::shared_ptr<char> memory_;
};

/// The same values, rounded if need be, and NaN in any ghost cells. The array itself if that is it.
[[nodiscard]] DeviceArray convert(const DeviceArray& array, ElementType type,
                                  const Placement& placement);
/// Row-major.
[[nodiscard]] DeviceArray convert(const DeviceArray& array, ElementType type);

/// Every value and ghost cell becomes NaN. Waits for the device.
void fill_with_nan(const DeviceArray& array);
void start_filling_with_nan(const DeviceArray& array);

/// The wall-clock time until the work that `start` enqueues is done.
double milliseconds_of(const std::function<void()>& start);

}  // namespace voxfuse::cli
