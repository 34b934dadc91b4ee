#include "network/joint_passes.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernel/attention.hpp"
#include "kernel/warp_kernel.hpp"
#include "network/move_tiling.hpp"
#include "plan/schedule.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// Along an axis of so many, which align from the last. 0 where the tensor is broadcast.
std::int64_t stride_among(const TensorSpec& spec, std::size_t axis, std::size_t rank) {
  if (axis + spec.shape.size() < rank) return 0;
  axis -= rank - spec.shape.size();
  return spec.shape[axis] > 1 ? spec.strides[axis] : 0;
}

bool lies_in_packets(const FunctionArguments& work) {
  constexpr int run = BroadcastTiling::packet_run;
  const BroadcastTiling& tiling = work.tiling;
  for (int tensor = 0; tensor < BroadcastTiling::tensors; ++tensor) {
    const std::int64_t step = tiling.axes[0].strides[tensor];
    auto starts = reinterpret_cast<std::intptr_t>(work.tensors[tensor].data) / 2;
    for (int axis = 1; axis < tiling.rank; ++axis) starts |= tiling.axes[axis].strides[tensor];
    if (step != 0 && (step != 1 || starts % run != 0)) return false;
  }
  return tiling.run_extent % run == 0;
}

/// With an item for each element of `shape`. If there is a line, the items stand at its start.
FunctionArguments broadcast_over(const JointPass& pass, const Shape& shape,
                                 std::optional<std::size_t> line, bool may_take_packets = false) {
  constexpr int last = BroadcastTiling::tensors - 1;
  const std::size_t rank = shape.size();
  FunctionArguments work{.tiling = {.rank = 0}, .operands = static_cast<int>(pass.sources.size())};
  const auto visit = [&](const auto& body) {
    for (int tensor = 0; tensor < work.operands; ++tensor) body(tensor, pass.sources[tensor]);
    body(last, pass.target);
  };
  visit([&](int tensor, const Borrowed& given) {
    work.tensors[tensor] = {const_cast<void*>(given.data), storage_of(given.spec.type)};
    if (line) work.line_strides[tensor] = stride_among(given.spec, *line, rank);
  });
  std::array<std::size_t, Shape::max_rank> order{};
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t axis) {
    return axis < rank ? pass.target.spec.strides[axis] : 0;
  });
  BroadcastTiling& tiling = work.tiling;
  std::array<std::int64_t, BroadcastTiling::max_axes> extents{1};
  for (const std::size_t axis : order) {
    if (axis >= rank || shape[axis] <= 1) continue;
    BroadcastTiling::Axis next;
    const int before = tiling.rank - 1;
    bool runs_on = before >= 0 && extents[before] * shape[axis] <= max_extent;
    visit([&](int tensor, const Borrowed& given) {
      next.strides[tensor] = tensor == 0 && axis == line ? 0 : stride_among(given.spec, axis, rank);
      runs_on =
          runs_on && next.strides[tensor] == tiling.axes[before].strides[tensor] * extents[before];
    });
    if (runs_on) {
      extents[before] *= shape[axis];
    } else {
      extents[tiling.rank] = shape[axis];
      tiling.axes[tiling.rank++] = next;
    }
  }
  tiling.rank = std::max(tiling.rank, 1);
  tiling.run_extent = static_cast<int>(extents[0]);
  if (pass.device.reaches(MemoryKind::host)) {
    extents[0] = divide_up(extents[0], BroadcastTiling::run_on_host);
  } else if (may_take_packets && lies_in_packets(work)) {
    tiling.in_packets = true;
    extents[0] /= BroadcastTiling::packet_run;
  }
  tiling.items = shape.elements() > 0 ? 1 : 0;
  for (int axis = 0; axis < tiling.rank; ++axis) {
    tiling.axes[axis].items = Divider(static_cast<int>(extents[axis]));
    tiling.items *= extents[axis];
  }
  tiling.teams = league_size(divide_up(tiling.items, BroadcastTiling::team_items));
  return work;
}

TensorRef as_matrices(const Borrowed& tensor) {
  const auto along = [&](std::size_t axis) { return stride_among(tensor.spec, axis, axis_count); };
  return {const_cast<void*>(tensor.data), along(0), along(1), along(2), along(3), along(4),
          storage_of(tensor.spec.type)};
}

/// 1 if it has no such axis.
int extent_from_end(const Borrowed& tensor, std::size_t back) {
  const Shape& shape = tensor.spec.shape;
  return back <= shape.size() ? static_cast<int>(shape[shape.size() - back]) : 1;
}

}  // namespace

void launch_pass(const JointPass& pass, Function function) {
  FunctionArguments work =
      broadcast_over(pass, pass.target.spec.shape, {},
                     takes_packets(function) && pass.arithmetic == ElementType::float32);
  work.function = function;
  pass.device.launch(pass.arithmetic, work);
}

void launch_pass(const JointPass& pass, const Take& take) {
  FunctionArguments work = broadcast_over(pass, pass.target.spec.shape, take.axis);
  work.work = FunctionArguments::Work::take;
  work.line_length = static_cast<int>(pass.sources[0].spec.shape[take.axis]);
  pass.device.launch(pass.arithmetic, work);
}

void launch_pass(const JointPass& pass, const Scattering& scattering) {
  launch_copy(pass.device, pass.sources[0], pass.target);
  Shape lines = pass.sources[2].spec.shape;
  const std::int64_t updates = std::exchange(lines[scattering.axis], 1);
  FunctionArguments work = broadcast_over(pass, lines, scattering.axis);
  work.work = FunctionArguments::Work::scatter;
  work.scatter = scattering.how;
  work.line_length = static_cast<int>(pass.target.spec.shape[scattering.axis]);
  work.updates = static_cast<int>(updates);
  pass.device.launch(pass.arithmetic, work);
}

void launch_pass(const JointPass& pass, const GridSample& how) {
  const Shape from = lifted(pass.sources[0].spec.shape);
  const Shape to = lifted(pass.target.spec.shape);
  if (to.elements() == 0) return;
  const auto extent = [](const Shape& shape, int axis) { return static_cast<int>(shape[axis]); };
  const std::int64_t items = to.elements() / to[c_axis];
  pass.device.launch(
      pass.arithmetic,
      WarpArguments{{extent(to, c_axis), Divider(extent(to, d_axis)), Divider(extent(to, h_axis)),
                     Divider(extent(to, w_axis)), items,
                     league_size(divide_up(items, WarpTiling::team_items))},
                    reference_to(pass.sources[0]),
                    reference_to(pass.sources[1]),
                    reference_to(pass.target),
                    {extent(from, d_axis), extent(from, h_axis), extent(from, w_axis)},
                    pass.target.spec.shape.size() < axis_count,
                    how});
}

void launch_pass(const JointPass& pass, const Attention& attention) {
  if (pass.target.spec.shape.elements() == 0) return;
  const AttentionOptions& options = attention.options;
  const std::span biases = pass.sources.first(pass.sources.size() - (attention.listed_bias ? 1 : 0))
                               .subspan(attention.has_values ? 3 : 2);
  AttentionArguments work{
      .queries = as_matrices(pass.sources[0]),
      .keys = as_matrices(pass.sources[1]),
      .values = attention.has_values ? as_matrices(pass.sources[2]) : TensorRef{},
      .biases = {},
      .choices = attention.listed_bias ? as_matrices(pass.sources.back()) : TensorRef{},
      .target = as_matrices(pass.target),
      .bias_count = static_cast<int>(biases.size()),
      .listed_bias = attention.listed_bias.value_or(-1),
      .matrices = {extent_from_end(pass.target, 5), extent_from_end(pass.target, 4),
                   extent_from_end(pass.target, 3)},
      .query_count = extent_from_end(pass.target, 2),
      .key_count = extent_from_end(pass.sources[1], 2),
      .features = extent_from_end(pass.sources[0], 1),
      .columns = extent_from_end(pass.target, 1),
      .scale = Number(options.scale.value_or(1)),
      .causal_offset = static_cast<int>(std::clamp<std::int64_t>(
          options.causal_offset.value_or(max_extent), -max_extent, max_extent)),
      .zero_if_masked = options.zero_if_masked,
      .may_round = pass.may_round};
  std::ranges::transform(biases, work.biases, as_matrices);
  pass.device.launch(pass.arithmetic, work);
}

}  // namespace voxfuse::detail
