// The layouts and the addresses of a rank's buffers.
#include <algorithm>
#include <numeric>
#include <utility>

#include "distributed/rank_plan.hpp"

namespace voxfuse::detail {

std::size_t place_in_arena(std::vector<RankBuffer>& buffers) {
  std::vector<Lifetime> lives;
  for (RankBuffer& buffer : buffers) {
    if (buffer.home == RankBuffer::Home::arena)
      lives.push_back({buffer.bytes(), buffer.first_sweep, buffer.last_sweep, &buffer.offset});
  }
  return place_by_lifetime(lives);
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
