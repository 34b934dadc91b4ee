// Arrays in the memory of Kokkos' default execution space. The commands reach Kokkos only through
// this header and computation.hpp, so that they need no device compiler and no device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <voxfuse/shape.hpp>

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

enum class Precision { float32, float64 };

[[nodiscard]] inline std::string to_string(Precision precision) {
  return precision == Precision::float32 ? "float32" : "float64";
}

/// Calls `function` with a zero of the C++ type that `precision` stands for.
template <class Function>
auto with_type(Precision precision, const Function& function) {
  return precision == Precision::float32 ? function(0.0F) : function(0.0);
}

/// Row-major. Copies share the memory.
class DeviceArray {
 public:
  /// Leaves the values unset. `name` is for the label and for messages.
  DeviceArray(const std::string& name, Precision precision, const Shape& shape);

  [[nodiscard]] Precision precision() const noexcept { return precision_; }
  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] void* data() const noexcept { return data_; }

  /// `produce` fills host memory, which then is, or is copied to, the array.
  void write_from_host(const std::function<void(void*)>& produce) const;
  void read_on_host(const std::function<void(const void*)>& consume) const;

 private:
  std::string name_;
  Precision precision_;
  Shape shape_;
  std::shared_ptr<const void> owner_;
  void* data_ = nullptr;
};

/// `offset + scale * x`, with x uniform in [0, 1) or standard normal.
struct Distribution {
  bool normal = false;
  double scale = 1;
  double offset = 0;
};

/// Float32 values that depend only on the name and the position.
[[nodiscard]] DeviceArray draw(const std::string& name, const Shape& shape,
                               const Distribution& distribution);

[[nodiscard]] DeviceArray to_float64(const DeviceArray& array);

/// Every value becomes NaN. Waits for the device.
void fill_with_nan(const DeviceArray& array);
void start_filling_with_nan(const DeviceArray& array);

/// The wall-clock time until the work that `start` enqueues is done.
double milliseconds_of(const std::function<void()>& start);

/// Both are infinite if a NaN or an infinity stands in one array and not in the other.
struct Difference {
  double rms = 0;  ///< norm of the difference, over the reference's norm
  double max = 0;  ///< largest difference, over the reference's largest magnitude (1 if that is 0)
};

/// `reference` is float64 and has the shape of `values`.
[[nodiscard]] Difference compare(const DeviceArray& values, const DeviceArray& reference);

}  // namespace voxfuse::cli
