// Where a value lies, and other ways to see the same memory.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>
#include <voxfuse/tensor.hpp>

namespace voxfuse::detail {

struct Stepping {
  std::size_t axis;
  std::int64_t start;
  std::int64_t step;
};

/// How to find a place in an output, whose strides are known only at `execute`.
struct InOutput {
  Shape starts;  ///< along each axis of the output
  Shape axes;    ///< for each axis of the place, the output's axis that it runs along
  Shape steps;   ///< and by how many elements of that

  bool operator==(const InOutput&) const = default;
};

struct Place {
  int store = -1;
  std::int64_t offset = 0;  ///< in elements
  TensorSpec spec{};        ///< in an output, the likely one
  std::optional<InOutput> in_output{};

  explicit operator bool() const { return store >= 0; }
  bool operator==(const Place& other) const {
    return store == other.store && offset == other.offset && spec.shape == other.spec.shape &&
           spec.strides == other.spec.strides && in_output == other.in_output;
  }
};

/// All of an output.
Place place_of_output(int store, const TensorSpec& likely);
/// The offset and strides within an output that has these strides. Does not allocate.
Place resolved(const Place& place, const Shape& output_strides);

Place sliced(Place place, const Stepping& stepping, std::int64_t count);
Place transposed(const Place& place, const std::vector<int>& order);
/// Nothing if no strides can give that shape.
std::optional<Place> reshaped(const Place& place, const Shape& shape);

/// A contiguous tensor. Only one with voxels has channels that can come last.
TensorSpec inner_spec(ElementType type, const Shape& shape, bool channels_last);

}  // namespace voxfuse::detail
