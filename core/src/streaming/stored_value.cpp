#include "streaming/stored_value.hpp"

#include <cstring>
#include <stdexcept>

namespace voxfuse::detail {

StoredValue::StoredValue(const Shape& shape, const Box& held, std::size_t element_bytes,
                         const std::optional<std::filesystem::path>& folder)
    : shape_(shape), held_(held), element_bytes_(element_bytes) {
  if (folder) {
    file_.emplace(*folder);
  } else {
    memory_.resize(static_cast<std::size_t>(held.extents.elements()) * element_bytes);
  }
}

Box StoredValue::within_held(Box box) const {
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    box.start[axis] = wrapped_position(box.start[axis] - held_.start[axis], shape_[axis]);
    if (range_of(box, axis).end > held_.extents[axis]) {
      throw std::logic_error("voxfuse: a block needs more of a value than its rank holds");
    }
  }
  return box;
}

void StoredValue::read(const Box& box, std::byte* values) const {
  for_each_run(all_of(held_.extents), within_held(box), [&](const BoxRun& run) {
    const std::span bytes(values + run.in_part * element_bytes_, run.count * element_bytes_);
    if (file_) return file_->read(run.in_whole * element_bytes_, bytes);
    std::memcpy(bytes.data(), &memory_[run.in_whole * element_bytes_], bytes.size());
  });
}

void StoredValue::write(const Box& box, const std::byte* values) {
  for_each_run(all_of(held_.extents), within_held(box), [&](const BoxRun& run) {
    const std::span bytes(values + run.in_part * element_bytes_, run.count * element_bytes_);
    if (file_) return file_->write(run.in_whole * element_bytes_, bytes);
    std::memcpy(&memory_[run.in_whole * element_bytes_], bytes.data(), bytes.size());
  });
}

}  // namespace voxfuse::detail
