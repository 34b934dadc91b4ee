#include <algorithm>
#include <numeric>
#include <ostream>
#include <voxfuse/error.hpp>
#include <voxfuse/shape.hpp>

#include "common/text.hpp"

namespace voxfuse {

void Shape::push_back(std::int64_t value) {
  if (rank_ == max_rank) throw Error("shape", detail::text("has more than ", max_rank, " axes"));
  values_[rank_++] = value;
}

std::int64_t Shape::elements() const {
  if (std::any_of(begin(), end(), [](std::int64_t extent) { return extent < 0; })) {
    throw Error("shape", detail::text("is ", *this, "; no extent may be negative"));
  }
  if (std::find(begin(), end(), 0) != end()) return 0;
  std::int64_t product = 1;
  for (const std::int64_t extent : *this) {
    if (product > INT64_MAX / extent) {
      const double count = std::accumulate(begin(), end(), 1.0, [](double so_far, auto factor) {
        return so_far * static_cast<double>(factor);
      });
      throw Error("shape",
                  detail::text("is ", *this, ", whose ", count, " elements overflow 64 bits"));
    }
    product *= extent;
  }
  return product;
}

std::string to_string(const Shape& shape) { return detail::text('(', detail::joined(shape), ')'); }

std::string to_string(const Triple& triple) {
  return to_string(Shape{triple.d, triple.h, triple.w});
}

std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  return stream << to_string(shape);
}

std::ostream& operator<<(std::ostream& stream, const Triple& triple) {
  return stream << to_string(triple);
}

}  // namespace voxfuse
