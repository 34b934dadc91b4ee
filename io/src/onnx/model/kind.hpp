// ONNX's element types, and the integers that they hold.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace voxfuse::io::detail::onnx {

/// Two-byte floats count as float32.
enum class Kind {
  boolean,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float32,
  float64,
};

[[nodiscard]] constexpr bool is_real(Kind kind) { return kind >= Kind::float32; }

/// From a code of `TensorProto.DataType`. Nothing for text, complex numbers and one-byte floats.
[[nodiscard]] std::optional<Kind> kind_of(std::int64_t data_type);
[[nodiscard]] std::string name_of(Kind kind);

/// The integers from `low` to `high`.
struct Range {
  double low = 0;
  double high = 0;
};

/// Of a float type, those that have no gaps between them.
[[nodiscard]] Range range_of(Kind kind);

/// Modulo the size of an integer type. Refuses the upper half of uint64, which is not held.
[[nodiscard]] std::int64_t wrapped(Kind kind, std::int64_t value);

}  // namespace voxfuse::io::detail::onnx
