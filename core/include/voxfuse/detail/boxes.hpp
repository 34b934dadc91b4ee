// Arithmetic on boxes of the same rank.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <voxfuse/box.hpp>

namespace voxfuse::detail {

/// The positions from `begin` up to, but without, `end`.
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

inline Box all_of(const Shape& shape) {
  Box box{shape, shape};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) box.start[axis] = 0;
  return box;
}

inline Range range_of(const Box& box, std::size_t axis) {
  return {box.start[axis], box.start[axis] + box.extents[axis]};
}

inline void set_range(Box& box, std::size_t axis, const Range& range) {
  box.start[axis] = range.begin;
  box.extents[axis] = std::max<std::int64_t>(range.size(), 0);
}

inline bool is_empty(const Box& box) { return box.extents.elements() == 0; }

inline Box hull(Box box, const Box& other) {
  for (std::size_t axis = 0; axis < box.start.size(); ++axis) {
    const Range a = range_of(box, axis);
    const Range b = range_of(other, axis);
    set_range(box, axis, {std::min(a.begin, b.begin), std::max(a.end, b.end)});
  }
  return box;
}

inline Box overlap(Box box, const Box& other) {
  for (std::size_t axis = 0; axis < box.start.size(); ++axis) {
    const Range a = range_of(box, axis);
    const Range b = range_of(other, axis);
    set_range(box, axis, {std::max(a.begin, b.begin), std::min(a.end, b.end)});
  }
  return box;
}

}  // namespace voxfuse::detail
