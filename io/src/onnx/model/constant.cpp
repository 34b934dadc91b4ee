#include "onnx/model/constant.hpp"

#include <algorithm>
#include <cmath>
#include <voxfuse/detail/element_types.hpp>
#include <voxfuse/detail/host_memory.hpp>

#include "common/memory.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

std::int64_t truncated(double value) {
  if (std::isnan(value)) return 0;
  if (std::abs(value) < 0x1p63) return static_cast<std::int64_t>(value);
  using Limits = std::numeric_limits<std::int64_t>;
  return value < 0 ? Limits::min() : Limits::max();
}

template <class T>
std::vector<T> zeros(std::size_t count) {
  std::vector<T> values;
  values.reserve(count);
  voxfuse::detail::prefer_huge_pages(values.data(), count * sizeof(T));
  values.resize(count);
  return values;
}

}  // namespace

void check_room_for_constant(const Shape& shape, std::size_t element_bytes) {
  constexpr std::int64_t worth_asking = 1 << 20;  // the question reads a file
  if (shape.elements() > worth_asking) check_fits_in_memory("a constant", shape, element_bytes);
}

Constant::Constant(Kind kind, const Shape& shape)
    : kind_(kind), shape_(shape), size_(shape.elements()) {
  check_room_for_constant(shape, kind == Kind::float32 ? sizeof(float) : sizeof(double));
  const auto count = static_cast<std::size_t>(size_);
  if (kind == Kind::float32) {
    *values_ = zeros<float>(count);
  } else if (kind == Kind::float64) {
    *values_ = zeros<double>(count);
  } else {
    *values_ = zeros<std::int64_t>(count);
  }
}

Constant Constant::number(double value) {
  Constant constant(Kind::float64, {});
  constant.set_real(0, value);
  return constant;
}

Constant Constant::list(const Integers& values, Kind kind) {
  Constant constant(kind, {static_cast<std::int64_t>(values.size())});
  for (std::int64_t i = 0; i < constant.size_; ++i) constant.set_whole(i, values[i]);
  return constant;
}

Constant Constant::of(const Tensor& tensor) {
  const TensorSpec& spec = tensor.spec();
  const auto kind = spec.type == ElementType::float64 ? Kind::float64 : Kind::float32;
  const bool is_filled = std::ranges::count(spec.strides, 0) == std::ssize(spec.strides);
  const bool is_dense = spec.strides == row_major(spec.type, spec.shape).strides;
  Constant constant(kind, is_filled && spec.shape.elements() > 0 ? Shape{} : spec.shape);
  voxfuse::detail::with_element_type(spec.type, [&]<class T>(T /*zero*/) {
    const T* const values = static_cast<const T*>(borrow(tensor).data);
    using Real = std::conditional_t<sizeof(T) == 2, float, T>;
    Real* const reals = std::get<std::vector<Real>>(*constant.values_).data();
    for (std::int64_t i = 0, count = constant.size(); i < count; ++i)
      reals[i] =
          static_cast<Real>(values[is_dense ? i : strided_offset(i, spec.shape, spec.strides)]);
  });
  return constant.shape() == spec.shape ? constant : constant.filling(spec.shape);
}

double Constant::real(std::int64_t position) const {
  if (is_filled_) position = 0;
  return std::visit([&](const auto& values) { return static_cast<double>(values.at(position)); },
                    *values_);
}

std::int64_t Constant::whole(std::int64_t position) const {
  if (is_real(kind_)) return truncated(real(position));
  return std::get<Integers>(*values_).at(is_filled_ ? 0 : position);
}

Integers Constant::wholes() const {
  if (is_real(kind_)) refuse("it has floats where integers are needed");
  if (!is_filled_) return std::get<Integers>(*values_);
  check_room_for_constant(shape_, sizeof(std::int64_t));
  return Integers(static_cast<std::size_t>(size_), whole(0));
}

std::optional<double> Constant::uniform() const {
  if (size_ == 0) return std::nullopt;
  for (std::int64_t i = 1; i < size_ && !is_filled_; ++i) {
    if (real(i) != real(0)) return std::nullopt;
  }
  return real(0);
}

bool Constant::stands_for(double value) const {
  const auto rounded = [&](double exact) {
    int exponent = 0;
    const double fraction = std::frexp(exact, &exponent);
    return std::ldexp(std::nearbyint(std::ldexp(fraction, digits_)), exponent - digits_);
  };
  return size_ == 1 && rounded(real(0)) == rounded(value);
}

void Constant::set_real(std::int64_t position, double value) {
  if (kind_ == Kind::float32) {
    std::get<std::vector<float>>(*values_).at(position) = static_cast<float>(value);
  } else if (kind_ == Kind::float64) {
    std::get<std::vector<double>>(*values_).at(position) = value;
  } else {
    set_whole(position, kind_ == Kind::boolean ? std::int64_t{value != 0} : truncated(value));
  }
}

void Constant::set_whole(std::int64_t position, std::int64_t value) {
  if (is_real(kind_)) {
    set_real(position, static_cast<double>(value));
  } else {
    std::get<Integers>(*values_).at(position) = wrapped(kind_, value);
  }
}

void Constant::set_from(std::int64_t position, const Constant& source,
                        std::int64_t source_position) {
  if (is_real(source.kind_)) {
    set_real(position, source.real(source_position));
  } else {
    set_whole(position, source.whole(source_position));
  }
}

Constant Constant::reshaped(const Shape& shape) const {
  Constant result = *this;
  result.shape_ = shape;
  return result;
}

Constant Constant::filling(const Shape& shape) const {
  Constant result = reshaped(shape);
  result.size_ = shape.elements();
  result.is_filled_ = true;
  result.name_.clear();
  return result;
}

}  // namespace voxfuse::io::detail::onnx
