// Every so many elements along an axis, forwards or backwards.
#include <algorithm>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/reverse.hpp"

namespace voxfuse {
namespace detail {
namespace {

void crop_slice(NodeCrop& crop, const Node& node, bool /*may_wrap*/) {
  Stepping stepping = node.get<Stepping>();
  const Range wanted = range_of(crop.box, stepping.axis);
  const std::int64_t first = stepping.start + wanted.begin * stepping.step;
  const std::int64_t last = stepping.start + (wanted.end - 1) * stepping.step;
  crop.needs[0] = crop.box;
  set_range(crop.needs[0], stepping.axis, {std::min(first, last), std::max(first, last) + 1});
  stepping.start = first - std::min(first, last);
  if (first == last) stepping.step = 1;
  crop.work = stepping;
}

std::optional<Place> view_slice(const Node& node, const Place& of_source) {
  const auto& stepping = node.get<Stepping>();
  return sliced(of_source, stepping, node.shape[stepping.axis]);
}

std::string slice_settings(const Node& node) {
  const auto& stepping = node.get<Stepping>();
  return text(stepping.axis, ' ', stepping.start, ' ', stepping.step);
}

void slice_backward(Reverse& back) {
  const auto [axis, start, step] = back.node().get<Stepping>();
  std::vector<std::int64_t> positions(back.source_shape()[axis], ResampleTap::fills);
  for (std::int64_t at = 0; at < back.node().shape[axis]; ++at) positions[start + at * step] = at;
  back.give(0, gathered(back.gradient(), axis, positions));
}

}  // namespace

const NodeKind slice_kind{.name = "slice",
                          .crop = crop_slice,
                          .view = view_slice,
                          .settings = slice_settings,
                          .backward = slice_backward};

int add_slice(Nodes& nodes, int source, const Stepping& stepping, std::int64_t count) {
  Shape shape = nodes[source].shape;
  if (count == shape[stepping.axis] && stepping.step == 1) return source;
  shape[stepping.axis] = count;
  return add_node(nodes, stepping, {source}, shape);
}

}  // namespace detail

Graph::Value Graph::slice(const Value& x, int axis, std::int64_t start, std::int64_t count,
                          std::int64_t step) {
  const int source = index_of("input", x);
  const std::size_t along = detail::position_in(x.shape(), axis);
  const std::int64_t extent = x.shape()[along];
  if (step == 0) throw Error("step", "is 0");
  if (start < 0 || start >= extent) {
    throw Error("start", detail::text("is ", start, "; axis ", along, " of ", x.shape(),
                                      " has no such element"));
  }
  const std::int64_t most = 1 + (step > 0 ? (extent - 1 - start) / step : -(start / step));
  if (count < 1 || count > most) {
    throw Error("count",
                detail::text("is ", count, "; from ", start, " in steps of ", step, " along axis ",
                             along, " of ", x.shape(), " it must be from 1 to ", most));
  }
  return value_at(detail::add_slice(nodes_, source, {along, start, count == 1 ? 1 : step}, count));
}

}  // namespace voxfuse
