// Arithmetic on boxes of the same rank, and walks through them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>
#include <voxfuse/box.hpp>
#include <voxfuse/detail/boxes.hpp>

namespace voxfuse::detail {

/// The positions from `begin` up to, but without, `end`.
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

Shape filled_shape(std::size_t rank, std::int64_t value);

inline Box all_of(const Shape& shape) { return {filled_shape(shape.size(), 0), shape}; }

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

/// A stretch of elements that is contiguous in a box and in a part of it.
struct BoxRun {
  std::int64_t in_whole;
  std::int64_t in_part;
  std::int64_t count;
};

/// The `count` of each run of a part with these extents.
std::int64_t run_length(const Shape& whole, const Shape& part);

/// In row-major order, each as long as it can be.
void for_each_run(const Box& whole, const Box& part,
                  const std::function<void(const BoxRun&)>& visit);

/// A box cut at multiples of `grain`, into chunks of at most `most_grains` of them, in row-major
/// order.
class BoxChunks {
 public:
  BoxChunks(const Box& box, const Shape& grain, std::int64_t most_grains);
  /// Each chunk is then a stretch of the box.
  BoxChunks(const Box& box, std::int64_t most_elements)
      : BoxChunks(box, filled_shape(box.start.size(), 1), most_elements) {}

  [[nodiscard]] std::int64_t size() const { return is_empty(box_) ? 0 : counts_.elements(); }
  [[nodiscard]] Box operator[](std::int64_t index) const;

 private:
  Box box_;
  Shape origin_;
  Shape edges_;
  Shape counts_;
};

/// From 0 up to, but without, the extent.
inline std::int64_t wrapped_position(std::int64_t position, std::int64_t extent) {
  return (position % extent + extent) % extent;
}

struct WrappedPiece {
  Box in_tensor;
  Box in_box;
};

/// Cuts a box wherever it passes an end of the tensor, which repeats there.
std::vector<WrappedPiece> wrapped_pieces(const Shape& tensor, const Box& box);

/// Where the element at a row-major `position` of `shape` lies under other strides.
std::int64_t strided_offset(std::int64_t position, const Shape& shape, const Shape& strides);

}  // namespace voxfuse::detail
