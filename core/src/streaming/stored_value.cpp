#include "streaming/stored_value.hpp"

#include <cstring>
#include <stdexcept>

#include "streaming/pieces.hpp"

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
  for_each_run(held_.extents, within_held(box), [&](auto in_held, auto in_box, auto length) {
    const std::span run(values + in_box * element_bytes_, length * element_bytes_);
    if (file_) return file_->read(in_held * element_bytes_, run);
    std::memcpy(run.data(), &memory_[in_held * element_bytes_], run.size());
  });
}

void StoredValue::write(const Box& box, const std::byte* values) {
  for_each_run(held_.extents, within_held(box), [&](auto in_held, auto in_box, auto length) {
    const std::span run(values + in_box * element_bytes_, length * element_bytes_);
    if (file_) return file_->write(in_held * element_bytes_, run);
    std::memcpy(&memory_[in_held * element_bytes_], run.data(), run.size());
  });
}

}  // namespace voxfuse::detail
