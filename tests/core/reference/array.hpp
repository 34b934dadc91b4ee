#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace voxfuse::test {

/// Extents, strides or an index: one number for each axis.
using Extents = std::vector<std::int64_t>;

[[nodiscard]] std::size_t element_count(const Extents& shape);
/// The row-major position of `index` in `shape`.
[[nodiscard]] std::size_t position_of(const Extents& index, const Extents& shape);
/// As "[2, 3, 5]".
[[nodiscard]] std::string to_text(const Extents& extents);

/// A row-major tensor on the host.
struct Array {
  Extents shape{};
  std::vector<double> values{};

  [[nodiscard]] double& at(const Extents& index) { return values.at(position_of(index, shape)); }
  [[nodiscard]] double at(const Extents& index) const {
    return values.at(position_of(index, shape));
  }
};

[[nodiscard]] Array filled(const Extents& shape, double value);

/// Calls `visit(index, position)` for every element, in row-major order.
template <class Visit>
void for_each_index(const Extents& shape, const Visit& visit) {
  Extents index(shape.size(), 0);
  const std::size_t count = element_count(shape);
  for (std::size_t position = 0; position < count; ++position) {
    visit(index, position);
    for (std::size_t axis = shape.size(); axis > 0; --axis) {
      if (++index[axis - 1] < shape[axis - 1]) break;
      index[axis - 1] = 0;
    }
  }
}

}  // namespace voxfuse::test
