#pragma once

#include <cstdint>
#include <string>
#include <vector>
#include <voxfuse/shape.hpp>

#include "hdf5/handle.hpp"
#include "numbers.hpp"
#include "system.hpp"

namespace voxfuse::io::detail {

/// netCDF's conventions for what a stored number means.
struct Packing {
  double scale = 1;
  double offset = 0;
  std::vector<double> fill_values{};

  [[nodiscard]] bool applies() const { return scale != 1 || offset != 0 || !fill_values.empty(); }
  [[nodiscard]] bool is_missing(double stored) const;
  /// NaN for a missing value.
  [[nodiscard]] double decode(double stored) const;
};

/// A dataset of integers or floats. Anything else is refused when it is opened.
class Dataset {
 public:
  /// `name` is "FILE:/path", for messages.
  Dataset(Handle handle, std::string name);

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  /// As stored, such as "int16".
  [[nodiscard]] const std::string& type() const noexcept { return type_; }
  /// Whether it is stored as floats of more than 32 bits.
  [[nodiscard]] bool is_wide_float() const noexcept { return is_wide_float_; }
  [[nodiscard]] const Packing& packing() const noexcept { return packing_; }
  /// The file that holds it, which an external link makes differ from the one opened.
  [[nodiscard]] Path source() const;

  /// Fills row-major host memory with the decoded values, and returns how many were missing.
  /// Throws at a finite value that would be infinite in the type that it is meant for.
  std::int64_t read(float* values, const FloatRange& range = float32_range) const;
  std::int64_t read(double* values) const;
  /// The values before decoding.
  [[nodiscard]] std::vector<double> read_stored() const;

 private:
  void read_as(hid_t memory_type, void* values) const;

  Handle handle_;
  std::string name_;
  Shape shape_;
  std::string type_;
  bool is_wide_float_ = false;
  Packing packing_;
};

}  // namespace voxfuse::io::detail
