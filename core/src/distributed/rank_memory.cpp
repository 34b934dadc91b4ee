// The layouts and the addresses of a rank's buffers.
#include <algorithm>
#include <numeric>
#include <utility>

#include "distributed/rank_plan.hpp"

namespace voxfuse::detail {

/// The largest first, each at the lowest offset that is free for as long as it lives.
std::size_t place_in_arena(std::vector<RankBuffer>& buffers) {
  std::vector<RankBuffer*> waiting;
  for (RankBuffer& buffer : buffers) {
    if (buffer.home == RankBuffer::Home::arena) waiting.push_back(&buffer);
  }
  std::ranges::sort(waiting, [](const RankBuffer* a, const RankBuffer* b) {
    return a->bytes() != b->bytes() ? a->bytes() > b->bytes() : a < b;
  });
  std::size_t size = 0;
  std::vector<const RankBuffer*> placed;  // by rising offset
  for (RankBuffer* const buffer : waiting) {
    for (const RankBuffer* other : placed) {
      if (other->last_sweep < buffer->first_sweep || other->first_sweep > buffer->last_sweep)
        continue;
      if (buffer->offset + buffer->bytes() <= other->offset) break;
      buffer->offset =
          std::max(buffer->offset, round_up(other->offset + other->bytes(), rank_buffer_alignment));
    }
    size = std::max(size, buffer->offset + buffer->bytes());
    placed.insert(std::ranges::upper_bound(placed, buffer->offset, {}, &RankBuffer::offset),
                  buffer);
  }
  return size;
}

TensorSpec contiguous_like(const Shape& strides, ElementType type, const Shape& shape) {
  TensorSpec spec = row_major(type, shape);
  if (strides.size() != shape.size()) return spec;
  std::vector<int> fastest_first(shape.size());
  std::iota(fastest_first.begin(), fastest_first.end(), 0);
  std::ranges::sort(fastest_first, {}, [&](int axis) { return std::pair(strides[axis], -axis); });
  std::int64_t stride = 1;
  for (const int axis : fastest_first) {
    spec.strides[axis] = stride;
    stride *= shape[axis];
  }
  return spec;
}

}  // namespace voxfuse::detail
