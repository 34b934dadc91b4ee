// How a box lies in a row-major tensor.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <voxfuse/detail/boxes.hpp>

namespace voxfuse::detail {

/// The elements in each of the runs below.
std::int64_t run_length(const Shape& tensor, const Shape& extents);

/// Calls `body(in_tensor, in_box, length)`, in elements, for each stretch that is contiguous in
/// both.
template <class Body>
void for_each_run(const Shape& tensor, const Box& box, const Body& body) {
  const std::int64_t elements = box.extents.elements();
  const std::int64_t length = run_length(tensor, box.extents);
  for (std::int64_t in_box = 0; in_box < elements; in_box += length) {
    std::int64_t in_tensor = 0;
    std::int64_t rest = in_box;
    std::int64_t stride = 1;
    for (std::size_t axis = tensor.size(); axis-- > 0;) {
      in_tensor += (box.start[axis] + rest % box.extents[axis]) * stride;
      rest /= box.extents[axis];
      stride *= tensor[axis];
    }
    body(static_cast<std::size_t>(in_tensor), static_cast<std::size_t>(in_box),
         static_cast<std::size_t>(length));
  }
}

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

/// A box cut into parts of at most so many elements, in row-major order.
class BoxChunks {
 public:
  BoxChunks(const Box& box, std::int64_t most_elements);

  [[nodiscard]] std::int64_t size() const { return counts_.elements(); }
  [[nodiscard]] Box operator[](std::int64_t index) const;

 private:
  Box box_;
  Shape edges_;
  Shape counts_;
};

}  // namespace voxfuse::detail
