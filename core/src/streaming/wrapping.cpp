#include "streaming/pieces.hpp"

#include <algorithm>
#include <utility>

namespace voxfuse::detail {

std::int64_t run_length(const Shape& tensor, const Shape& extents) {
  std::int64_t length = 1;
  for (std::size_t axis = tensor.size(); axis-- > 0;) {
    length *= extents[axis];
    if (extents[axis] != tensor[axis]) break;
  }
  return length;
}

std::vector<WrappedPiece> wrapped_pieces(const Shape& tensor, const Box& box) {
  std::vector<WrappedPiece> pieces{{box, all_of(box.extents)}};
  for (std::size_t axis = 0; axis < tensor.size(); ++axis) {
    std::vector<WrappedPiece> finer;
    for (WrappedPiece piece : pieces) {
      for (std::int64_t done = 0; done < box.extents[axis];) {
        const std::int64_t start = wrapped_position(box.start[axis] + done, tensor[axis]);
        const std::int64_t count = std::min(box.extents[axis] - done, tensor[axis] - start);
        set_range(piece.in_tensor, axis, {start, start + count});
        set_range(piece.in_box, axis, {done, done + count});
        finer.push_back(piece);
        done += count;
      }
    }
    pieces = std::move(finer);
  }
  return pieces;
}

BoxChunks::BoxChunks(const Box& box, std::int64_t most_elements)
    : box_(box), edges_(box.extents), counts_(box.extents) {
  for (std::size_t axis = edges_.size(); axis-- > 0;) {
    edges_[axis] = std::clamp<std::int64_t>(most_elements, 1, box.extents[axis]);
    counts_[axis] = (box.extents[axis] + edges_[axis] - 1) / edges_[axis];
    most_elements /= box.extents[axis];
  }
}

Box BoxChunks::operator[](std::int64_t index) const {
  Box chunk = box_;
  for (std::size_t axis = edges_.size(); axis-- > 0;) {
    const Range whole = range_of(box_, axis);
    const std::int64_t begin = whole.begin + index % counts_[axis] * edges_[axis];
    set_range(chunk, axis, {begin, std::min(begin + edges_[axis], whole.end)});
    index /= counts_[axis];
  }
  return chunk;
}

}  // namespace voxfuse::detail
