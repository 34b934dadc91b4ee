#include <algorithm>
#include <utility>
#include <voxfuse/detail/boxes.hpp>

namespace voxfuse::detail {

Shape filled_shape(std::size_t rank, std::int64_t value) {
  Shape shape;
  while (shape.size() < rank) shape.push_back(value);
  return shape;
}

std::int64_t run_length(const Shape& whole, const Shape& part) {
  std::int64_t length = 1;
  for (std::size_t axis = whole.size(); axis-- > 0;) {
    length *= part[axis];
    if (part[axis] != whole[axis]) break;
  }
  return length;
}

void for_each_run(const Box& whole, const Box& part,
                  const std::function<void(const BoxRun&)>& visit) {
  const std::int64_t elements = part.extents.elements();
  BoxRun run{.in_whole = 0, .in_part = 0, .count = run_length(whole.extents, part.extents)};
  for (; run.in_part < elements; run.in_part += run.count) {
    run.in_whole = 0;
    std::int64_t rest = run.in_part;
    std::int64_t stride = 1;
    for (std::size_t axis = part.extents.size(); axis-- > 0;) {
      run.in_whole += (part.start[axis] - whole.start[axis] + rest % part.extents[axis]) * stride;
      rest /= part.extents[axis];
      stride *= whole.extents[axis];
    }
    visit(run);
  }
}

BoxChunks::BoxChunks(const Box& box, const Shape& grain, std::int64_t most_grains)
    : box_(box), origin_(box.start), edges_(grain), counts_(grain) {
  if (is_empty(box)) return;
  for (std::size_t axis = grain.size(); axis-- > 0;) {
    origin_[axis] -= origin_[axis] % grain[axis];
    const std::int64_t grains = (range_of(box, axis).end - origin_[axis] - 1) / grain[axis] + 1;
    const std::int64_t taken = std::clamp<std::int64_t>(most_grains, 1, grains);
    most_grains /= taken;
    edges_[axis] *= taken;
    counts_[axis] = (grains - 1) / taken + 1;
  }
}

Box BoxChunks::operator[](std::int64_t index) const {
  Box chunk{origin_, edges_};
  for (std::size_t axis = edges_.size(); axis-- > 0;) {
    chunk.start[axis] += index % counts_[axis] * edges_[axis];
    index /= counts_[axis];
  }
  return overlap(chunk, box_);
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

std::int64_t strided_offset(std::int64_t position, const Shape& shape, const Shape& strides) {
  std::int64_t offset = 0;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    offset += position % shape[axis] * strides[axis];
    position /= shape[axis];
  }
  return offset;
}

}  // namespace voxfuse::detail
