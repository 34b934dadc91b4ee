// Sampling at computed positions.
#include <numeric>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/node.hpp"
#include "tensor/layout.hpp"

namespace voxfuse {
namespace detail {
namespace {

/// Its grid has the coordinates as channels. Any voxel may be read.
void crop_warp(NodeCrop& crop, const Node& node, bool /*may_wrap*/) {
  set_range(crop.needs[0], n_axis, range_of(crop.box, n_axis));
  set_range(crop.needs[0], c_axis, range_of(crop.box, c_axis));
  for (std::size_t axis = 0; axis < node.shape.size(); ++axis) {
    if (axis != c_axis) set_range(crop.needs[1], axis, range_of(crop.box, axis));
  }
}

std::string warp_settings(const Node& node) {
  const GridSample& how = node.get<GridSample>();
  return text(static_cast<int>(how.mode), static_cast<int>(how.padding), how.align_corners);
}

/// The order that moves one axis.
std::vector<int> moving(std::size_t rank, std::size_t from, std::size_t to) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + static_cast<std::ptrdiff_t>(from));
  order.insert(order.begin() + static_cast<std::ptrdiff_t>(to), static_cast<int>(from));
  return order;
}

}  // namespace

const NodeKind warp_kind{
    .name = "grid_sample",
    .crop = crop_warp,
    .lower = [](const Node& node, const Shape&) { return Lowered(node.get<GridSample>()); },
    .settings = warp_settings,
    .reads_anywhere = true};

}  // namespace detail

Graph::Value Graph::grid_sample(const Value& x, const Value& grid, const GridSample& how) {
  const int source = index_of("input", x);
  const int given = index_of("grid", grid);
  detail::check_rank("input", x.shape(), 4, detail::axis_count);
  const std::size_t rank = x.shape().size();
  const Shape& listed = grid.shape();
  if (listed.size() != rank || listed[0] != x.shape()[0] ||
      std::cmp_not_equal(listed[rank - 1], rank - 2)) {
    throw Error("grid", detail::text("has shape ", listed, "; for an input of shape ", x.shape(),
                                     " it must be (", x.shape()[0],
                                     rank == 5 ? ", d, h, w, 3)" : ", h, w, 2)"));
  }
  const int positions = add_transpose(nodes_, given, detail::moving(rank, rank - 1, 1));
  Shape shape = nodes_[positions].shape;
  shape[detail::c_axis] = x.shape()[detail::c_axis];
  const int node = add_node(nodes_, how, {source, positions}, shape);
  detail::keep_wide(nodes_, positions);
  return value_at(node);
}

/// A sum of one term for each axis, each of which is constant along the others.
Graph::Value Graph::affine_grid(const Value& theta, const Shape& size, bool align_corners) {
  detail::check_rank("size", size, 4, detail::axis_count);
  const std::size_t rank = size.size();
  const auto axes = static_cast<std::int64_t>(rank) - 2;
  if (theta.shape() != Shape{size[0], axes, axes + 1}) {
    throw Error("theta", detail::text("has shape ", theta.shape(), "; for the size ", size,
                                      " it must be ", Shape{size[0], axes, axes + 1}));
  }
  Shape by_channel = detail::filled_shape(rank, 1);
  by_channel[0] = size[0];
  by_channel[1] = axes;
  const auto column = [&](std::int64_t number) {
    return reshape(slice(theta, 2, number, 1), by_channel);
  };
  Value sum = column(axes);
  for (std::size_t axis = 2; axis < rank; ++axis) {
    if (size[axis] < 1 || size[axis] > detail::max_extent)
      throw Error("size", detail::text("is ", size, "; each extent must be from 1 to ",
                                       detail::max_extent));
    const auto extent = static_cast<double>(size[axis]);
    std::vector<double> positions(static_cast<std::size_t>(size[axis]));
    for (double at = 0; double& position : positions)
      position = extent == 1 ? 0 : (2 * at++ + 1 - extent) / (align_corners ? extent - 1 : extent);
    Shape line = detail::filled_shape(rank, 1);
    line[axis] = size[axis];
    const Tail term = Tail{}.multiply(detail::on_host(std::move(positions), line));
    sum = apply(sum, Tail{}.add(apply(column(static_cast<std::int64_t>(rank - 1 - axis)), term)));
  }
  return transpose(sum, detail::moving(rank, 1, rank - 1));
}

}  // namespace voxfuse
