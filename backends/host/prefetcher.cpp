#include "host/prefetcher.hpp"

namespace voxfuse::detail::host {

void Prefetcher::clear() {
  count_ = current_ = index_[0] = index_[1] = index_[2] = 0;
  next_ = end_ = 0;
  lines_ = credit_ = 0;
}

void Prefetcher::add(const TensorRef& tensor, int sample, int first_channel, int channels,
                     Index3 origin, Index3 extents) {
  const bool has_channels_last = tensor.c == 1 && tensor.w > 1;
  if (!tensor.data || count_ == most_regions || channels <= 0 || extents.volume() <= 0 ||
      (has_channels_last ? 2 * channels < tensor.w : tensor.w != 1)) {
    return;
  }
  const int bytes = tensor.storage == Storage::native ? 4 : 2;
  const std::int64_t first = sample * tensor.n + first_channel * tensor.c + tensor.offset(origin);
  Region region{reinterpret_cast<std::uintptr_t>(tensor.data) + first * bytes,
                extents.w * tensor.w * bytes,
                {extents.h, extents.d, has_channels_last ? 1 : channels},
                {tensor.h * bytes, tensor.d * bytes, tensor.c * bytes}};
  for (int axis = 0; axis < 3 && region.strides[axis] == region.row_bytes; ++axis) {
    region.row_bytes *= region.counts[axis];
    region.counts[axis] = 1;
  }
  regions_[count_++] = region;
  lines_ += (static_cast<double>(region.row_bytes) / line_bytes + 1) * region.counts[0] *
            region.counts[1] * region.counts[2];
}

}  // namespace voxfuse::detail::host
