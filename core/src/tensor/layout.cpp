#include "tensor/layout.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "tensor/extents.hpp"

namespace voxfuse::detail {
namespace {

/// Decides whether a distance is a sum of bounded multiples of strides.
class StrideSum {
 public:
  void add(const TensorSpec& spec) {
    const auto element = static_cast<std::int64_t>(size_of(spec.type));
    for (std::size_t axis = 0; axis < spec.shape.size(); ++axis) {
      if (spec.shape[axis] > 1) add_term(spec.strides[axis] * element, spec.shape[axis] - 1);
    }
  }

  bool reaches(std::int64_t distance) { return reaches(distance, 0); }

 private:
  struct Term {
    std::int64_t stride = 0;
    std::int64_t most = 0;
  };

  /// Keeps the terms sorted from the largest stride; unused ones have stride 0.
  void add_term(std::int64_t stride, std::int64_t most) {
    if (stride == 0) return;
    Term carried{stride, most};
    for (Term& term : terms_) {
      if (term.stride == carried.stride) {
        term.most += carried.most;
        return;
      }
      if (term.stride < carried.stride) std::swap(term, carried);
    }
  }

  // NOLINTNEXTLINE(misc-no-recursion): one level per axis
  bool reaches(std::int64_t distance, std::size_t first) {
    const Term& term = terms_[first];
    if (term.stride == 0) return distance == 0;
    std::int64_t rest = 0;
    for (std::size_t i = first + 1; i < terms_.size(); ++i) {
      rest += terms_[i].stride * terms_[i].most;
    }
    for (std::int64_t times = std::min(distance / term.stride, term.most);
         times >= 0 && distance - times * term.stride <= rest; --times) {
      if (--attempts_left_ < 0 || reaches(distance - times * term.stride, first + 1)) return true;
    }
    return false;
  }

  std::array<Term, 2 * Shape::max_rank + 1> terms_{};
  int attempts_left_ = 1 << 16;  // unrelated strides make the search long: then assume the worst
};

constexpr double max_bytes = 0x1p56;  // leaves room to add and multiply sizes

}  // namespace

void check_shape(const std::string& argument, ElementType type, const Shape& shape) {
  auto bytes = static_cast<double>(size_of(type));
  for (const std::int64_t extent : shape) {
    if (extent < 0 || extent > max_extent) {
      throw Error(argument, text("has shape ", shape, "; extents must be from 0 to ", max_extent));
    }
    bytes *= static_cast<double>(std::max<std::int64_t>(extent, 1));
  }
  if (bytes > max_bytes) {
    throw Error(argument, text("has shape ", shape, " and would need ", bytes,
                               " bytes, more than can be addressed"));
  }
}

void check_spec(const std::string& argument, const TensorSpec& spec) {
  check_shape(argument, spec.type, spec.shape);
  if (spec.strides.size() != spec.shape.size() ||
      std::any_of(spec.strides.begin(), spec.strides.end(), [](auto step) { return step < 0; })) {
    throw Error(argument, text("has shape ", spec.shape, " and strides ", spec.strides,
                               "; it needs one stride per axis, none negative"));
  }
  double span = 1;
  for (std::size_t axis = 0; axis < spec.shape.size(); ++axis) {
    span += static_cast<double>(std::max<std::int64_t>(spec.shape[axis] - 1, 0)) *
            static_cast<double>(spec.strides[axis]);
  }
  const double bytes = span * static_cast<double>(size_of(spec.type));
  if (bytes > max_bytes) {
    throw Error(argument, text("has shape ", spec.shape, " and strides ", spec.strides,
                               " and would span ", bytes, " bytes, more than can be addressed"));
  }
}

std::int64_t span_of(const TensorSpec& spec) {
  if (spec.shape.elements() == 0) return 0;
  std::int64_t last = 0;
  for (std::size_t axis = 0; axis < spec.shape.size(); ++axis) {
    last += (spec.shape[axis] - 1) * spec.strides[axis];
  }
  return last + 1;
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

Tensor on_host(std::vector<double> values, const Shape& shape) {
  const auto owner = std::make_shared<std::vector<double>>(std::move(values));
  return {owner->data(), row_major(ElementType::float64, shape), MemoryKind::host, owner};
}

TensorSpec with_unit_axes_of(const TensorSpec& spec, const Shape& shape) {
  if (spec.shape == shape) return spec;
  TensorSpec result{spec.type, shape, shape};
  std::size_t from = 0;
  const auto skip_unit_axes = [&] {
    while (from < spec.shape.size() && spec.shape[from] == 1) ++from;
  };
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    result.strides[axis] = std::max<std::int64_t>(span_of(spec), 1);
    if (shape[axis] == 1) continue;
    skip_unit_axes();
    if (from == spec.shape.size() || spec.shape[from] != shape[axis]) return spec;
    result.strides[axis] = spec.strides[from++];
  }
  skip_unit_axes();
  return from == spec.shape.size() ? result : spec;
}

bool same_strides(const TensorSpec& a, const TensorSpec& b) {
  if (a.shape.elements() == 0) return true;
  for (std::size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

bool overlap(const Borrowed& a, const Borrowed& b) {
  if (span_of(a.spec) == 0 || span_of(b.spec) == 0) return false;
  const auto first = [](const Borrowed& tensor) {
    return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(tensor.data));
  };
  const auto last = [&](const Borrowed& tensor) {
    return first(tensor) +
           (span_of(tensor.spec) - 1) * static_cast<std::int64_t>(size_of(tensor.spec.type));
  };
  if (last(a) < first(b) || last(b) < first(a)) return false;
  // Walk up from the start of a and down from the end of b, and see whether they can meet.
  StrideSum sum;
  sum.add(a.spec);
  sum.add(b.spec);
  return sum.reaches(last(b) - first(a));
}

ElementWalk walk_of(const Borrowed& tensor) {
  const TensorSpec& spec = tensor.spec;
  ElementWalk walk{const_cast<void*>(tensor.data), spec.type, spec.shape.elements()};
  std::array<std::pair<std::int64_t, std::int64_t>, Shape::max_rank> axes{};
  for (std::size_t axis = 0; axis < spec.shape.size(); ++axis) {
    axes[axis] = {spec.strides[axis], spec.shape[axis]};
  }
  std::sort(axes.begin(), axes.end());
  for (const auto& [stride, extent] : axes) {
    if (extent <= 1) continue;
    const int last = walk.rank - 1;
    if (last >= 0 && stride == walk.strides[last] * walk.extents[last]) {
      walk.extents[last] *= extent;
    } else {
      walk.strides[walk.rank] = stride;
      walk.extents[walk.rank++] = extent;
    }
  }
  return walk;
}

bool overlaps_itself(const TensorSpec& spec) {
  if (spec.shape.elements() == 0) return false;
  for (std::size_t axis = 0; axis < spec.shape.size(); ++axis) {
    if (spec.shape[axis] == 1) continue;
    std::int64_t inner_reach = 0;
    for (std::size_t other = 0; other < spec.shape.size(); ++other) {
      if (other != axis && spec.strides[other] <= spec.strides[axis]) {
        inner_reach += (spec.shape[other] - 1) * spec.strides[other];
      }
    }
    if (spec.strides[axis] <= inner_reach) return true;
  }
  return false;
}

}  // namespace voxfuse::detail
