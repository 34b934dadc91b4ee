// The gradients of pools, which are taken one axis at a time.
#include <algorithm>
#include <utility>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/kinds/sliding.hpp"
#include "graph/reverse.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {
namespace {

struct PoolAlong {
  std::size_t position;
  std::int64_t extent;  ///< of the source
  std::int64_t outputs;
  Sliding sliding;
  std::int64_t padding_end;
  Step alone;  ///< the pool along this axis

  [[nodiscard]] Range window(std::int64_t output) const {
    return sliding.reach({output, output + 1});
  }
};

std::vector<PoolAlong> pooled_axes(const Step& step, const Shape& source, const Shape& result) {
  const PoolOptions& pool = step.pool;
  std::vector<PoolAlong> axes;
  for_voxel_axes(source, [&](std::size_t position, std::size_t axis) {
    const Sliding sliding{step.kernel_size[axis], pool.stride.value_or(step.kernel_size)[axis],
                          pool.padding[axis]};
    if (sliding.span == 1 && sliding.stride == 1) return;
    const auto only = [&](std::int64_t value, Triple others) {
      entry_of(others, axis) = value;
      return others;
    };
    const std::int64_t end = pool.padding_end.value_or(pool.padding)[axis];
    const Step alone{
        .kind = step.kind,
        .kernel_size = only(sliding.span, 1),
        .pool = {only(sliding.stride, 1), only(sliding.padding, 0), only(end, 0), pool.ceil_mode}};
    axes.push_back({position, source[position], result[position], sliding, end, alone});
  });
  return axes;
}

Term average_gradient(Term dy, const std::vector<PoolAlong>& axes, bool counts_padding) {
  std::vector<Sums> windows;
  for (const PoolAlong& along : axes) {
    std::vector<double> counts;
    Sums& sums = windows.emplace_back(along.outputs);
    for (std::int64_t output = 0; output < along.outputs; ++output) {
      const Range padded = along.window(output);
      const Range inside = within(padded, along.extent);
      for (std::int64_t at = inside.begin; at < inside.end; ++at) sums[output].push_back({at});
      const std::int64_t end = std::min(padded.end, along.extent + along.padding_end);
      counts.push_back(static_cast<double>(counts_padding ? end - padded.begin : inside.size()));
    }
    Shape line = filled_shape(dy.shape().size(), 1);
    line[along.position] = along.outputs;
    dy = dy.then(Tail{}.divide(on_host(std::move(counts), line)));
  }
  for (std::size_t nth = 0; nth < axes.size(); ++nth)
    dy = weighted_sums(dy, axes[nth].position, transposed(windows[nth], axes[nth].extent));
  return dy;
}

/// Each tap takes the gradient that the taps before it left, if it has the largest value.
Term to_first_largest(Term dy, const Term& x, const Term& largest, const PoolAlong& along) {
  constexpr std::int64_t most_taps = 256;  // each takes passes of its own
  if (along.sliding.span > most_taps)
    throw Error("max_pool3d", text("has a rule only for windows of up to ", most_taps));
  std::optional<Term> total;
  for (std::int64_t tap = 0; tap < along.sliding.span; ++tap) {
    Sums taps;  // one in the padding stands for its nearest in the window
    for (std::int64_t output = 0; output < along.outputs; ++output) {
      taps.push_back(
          {{std::clamp<std::int64_t>(along.window(output).begin + tap, 0, along.extent - 1)}});
    }
    Term share = dy;
    if (tap + 1 < along.sliding.span) {
      const Term loses =
          computed(Function::greater, {largest, weighted_sums(x, along.position, taps)});
      share = computed(Function::where, {loses, dy.number(0), dy});
      dy = masked(dy, loses);
    }
    share = weighted_sums(share, along.position, transposed(taps, along.extent));
    total = total ? share + *total : share;
  }
  return total.value_or(dy);
}

/// With w pooled first and d last, the first of equal values in a window wins, as in PyTorch.
Term maximum_gradient(Term dy, const Term& x, const std::vector<PoolAlong>& axes) {
  std::vector<Term> pooled{x};
  for (auto along = axes.rbegin(); along != axes.rend(); ++along)
    pooled.push_back(pooled.back().then(along->alone));
  for (const PoolAlong& along : axes) {
    const Term largest = pooled.back();
    pooled.pop_back();
    dy = to_first_largest(dy, pooled.back(), largest, along);
  }
  return dy;
}

}  // namespace

void pool_backward(Reverse& back) {
  const Step& step = back.node().get<Step>();
  const std::vector<PoolAlong> axes = pooled_axes(step, back.source_shape(), back.node().shape);
  back.give(0, step.kind == StepKind::max_pool3d
                   ? maximum_gradient(back.gradient(), back.source(), axes)
                   : average_gradient(back.gradient(), axes, step.pool.count_include_pad));
}

}  // namespace voxfuse::detail
