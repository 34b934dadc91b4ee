#include "streaming/wrapping.hpp"

#include <algorithm>
#include <utility>

namespace voxfuse::detail {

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

}  // namespace voxfuse::detail
