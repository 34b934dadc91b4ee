// Operators on constants whose result depends on where the elements stand.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "onnx/algebra.hpp"
#include "onnx/call.hpp"
#include "onnx/choices.hpp"
#include "onnx/model/operator.hpp"
#include "onnx/movement.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

std::int64_t one_integer(const Constant& given) {
  if (given.size() != 1) refuse("it has a list where one number is needed");
  return given.whole(0);
}

/// The lines of a tensor along one axis.
class Lines {
 public:
  Lines(const Shape& shape, std::size_t axis)
      : length_(shape[axis]),
        step_(elements_between(shape, axis + 1, shape.size())),
        count_(without_axes(shape, {axis}).elements()) {}

  [[nodiscard]] std::int64_t length() const { return length_; }
  [[nodiscard]] std::int64_t count() const { return count_; }
  /// The row-major position of an element.
  [[nodiscard]] std::int64_t at(std::int64_t line, std::int64_t place) const {
    return (line / step_ * length_ + place) * step_ + line % step_;
  }

 private:
  std::int64_t length_;
  std::int64_t step_;
  std::int64_t count_;
};

void translate_cumulative_sum(Call& call) {
  const Constant& x = call.constant(0);
  const Lines lines(x.shape(), axis_from(one_integer(call.constant(1)), x.shape().size()));
  const std::int64_t lag = call.integer("exclusive", 0) != 0 ? 1 : 0;
  const bool backwards = call.integer("reverse", 0) != 0;
  Constant sums = call.builder.allocate(x.kind(), x.shape());
  for (std::int64_t line = 0; x.size() > 0 && line < lines.count(); ++line) {
    const auto at = [&](std::int64_t i) {
      return lines.at(line, backwards ? lines.length() - 1 - i : i);
    };
    double real = 0;
    std::uint64_t whole = 0;
    for (std::int64_t i = lag; i < lines.length(); ++i) {
      if (is_real(x.kind())) {
        sums.set_real(at(i), real += x.real(at(i - lag)));
      } else {
        whole += static_cast<std::uint64_t>(x.whole(at(i - lag)));
        sums.set_whole(at(i), static_cast<std::int64_t>(whole));
      }
    }
  }
  call.give(sums);
}

void translate_top_k(Call& call) {
  const Constant& x = call.constant(0);
  const std::size_t axis = call.axis(-1);
  const std::int64_t count = one_integer(call.moved("k", 1));
  if (count > x.shape()[axis]) refuse("k exceeds the shape " + to_string(x.shape()));
  const Shape shape = with_extent(x.shape(), axis, count);
  const Lines from(x.shape(), axis);
  const Lines to(shape, axis);
  const auto is_below = [&](std::int64_t a, std::int64_t b) {  // NaN is above all else
    if (!is_real(x.kind())) return x.whole(a) < x.whole(b);
    return !std::isnan(x.real(a)) && !(x.real(a) >= x.real(b));
  };
  const bool descends = call.integer("largest", 1) != 0;
  Constant values = call.builder.allocate(x.kind(), shape);
  Constant indices = call.builder.allocate(Kind::int64, shape);
  for (std::int64_t line = 0; count > 0 && line < from.count(); ++line) {
    Integers order(static_cast<std::size_t>(from.length()));
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](std::int64_t a, std::int64_t b) {
      return is_below(from.at(line, descends ? b : a), from.at(line, descends ? a : b));
    });
    for (std::int64_t i = 0; i < count; ++i) {
      values.set_from(to.at(line, i), x, from.at(line, order[i]));
      indices.set_whole(to.at(line, i), order[i]);
    }
  }
  call.give(values);
  call.give(indices);
}

void translate_one_hot(Call& call) {
  const Constant& indices = call.constant(0);
  const std::int64_t depth = one_integer(call.constant(1));
  if (call.constant(2).size() != 2) refuse("it needs two values, for off and on");
  const std::size_t axis = axis_from(call.integer("axis", -1), indices.shape().size() + 1);
  const Shape shape = spliced(indices.shape(), axis, axis, {depth});
  const std::int64_t step = elements_between(shape, axis + 1, shape.size());
  call.give(call.builder.rearranged(call.constant(2), shape, [&](std::int64_t i) {
    const std::int64_t index = indices.whole(i / step / depth * step + i % step);
    return (index < 0 ? index + depth : index) == i / step % depth ? 1 : 0;
  }));
}

void translate_non_zero(Call& call) {
  const Constant& x = call.constant(0);
  const Shape shape = with_rank(x.shape(), 1);
  Integers found;
  for (std::int64_t i = 0; i < x.size(); ++i) {
    if (x.real(i) != 0) found.push_back(i);
  }
  const std::int64_t count = std::ssize(found);
  Constant points = call.builder.allocate(Kind::int64, {std::ssize(shape), count});
  for (std::int64_t axis = std::ssize(shape); axis-- > 0;) {
    for (std::int64_t i = 0; i < count; ++i) {
      points.set_whole(axis * count + i, found[i] % shape[axis]);
      found[i] /= shape[axis];
    }
  }
  call.give(points);
}

/// A matrix of the input's last two axes, set where `is_set(column - row)`.
template <class IsSet>
Constant diagonals(const Call& call, Kind kind, const IsSet& is_set) {
  const Shape& shape = call.shape();
  if (shape.size() < 2) refuse("its input of shape " + to_string(shape) + " is no matrix");
  const std::int64_t columns = shape[shape.size() - 1];
  Constant matrix = call.builder.allocate(kind, {shape[shape.size() - 2], columns});
  for (std::int64_t i = 0; i < matrix.size(); ++i) {
    matrix.set_whole(i, is_set(i % columns - i / columns) ? 1 : 0);
  }
  return matrix;
}

void translate_eye_like(Call& call) {
  const auto kind = call.has("dtype") ? kind_of(call.integer("dtype")) : kind_of(call.input(0));
  if (!kind) refuse("attribute dtype names no type of numbers");
  const std::int64_t k = call.integer("k", 0);
  call.give(diagonals(call, *kind, [&](std::int64_t diagonal) { return diagonal == k; }));
}

void translate_triangle(Call& call) {
  const std::int64_t k = call.has_input(1) ? one_integer(call.constant(1)) : 0;
  const bool upper = call.integer("upper", 1) != 0;
  const Constant kept = diagonals(call, Kind::boolean, [&](std::int64_t diagonal) {
    return upper ? diagonal >= k : diagonal <= k;
  });
  call.give(choose(call.builder, kept, call.constant(0), Constant(call.constant(0).kind(), {})));
}

}  // namespace

Operators listing_operators() {
  return {
      {"CumSum", "cc", translate_cumulative_sum, {"exclusive", "reverse"}},
      {"EyeLike", "s", translate_eye_like, {"dtype", "k"}},
      {"NonZero", "c", translate_non_zero},
      {"OneHot", "ccc", translate_one_hot, {"axis"}},
      {"TopK", "cc", translate_top_k, {"axis", "k", "largest", "sorted"}, 2},
      {"Trilu", "cc", translate_triangle, {"upper"}},
  };
}

}  // namespace voxfuse::io::detail::onnx
