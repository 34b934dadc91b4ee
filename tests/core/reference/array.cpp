#include "core/reference/array.hpp"

namespace voxfuse::test {

std::size_t element_count(const Extents& shape) {
  std::size_t count = 1;
  for (const std::int64_t extent : shape) count *= static_cast<std::size_t>(extent);
  return count;
}

std::size_t position_of(const Extents& index, const Extents& shape) {
  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    position = position * shape[axis] + index[axis];
  }
  return static_cast<std::size_t>(position);
}

std::string to_text(const Extents& extents) {
  std::string text = "[";
  for (const std::int64_t extent : extents) {
    if (text.size() > 1) text += ", ";
    text += std::to_string(extent);
  }
  return text + "]";
}

Array filled(const Extents& shape, double value) {
  return {shape, std::vector<double>(element_count(shape), value)};
}

}  // namespace voxfuse::test
