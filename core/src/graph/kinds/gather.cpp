// The elements at listed positions along some axes.
#include <array>
#include <utility>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/kinds/resampling.hpp"
#include "graph/node.hpp"

namespace voxfuse {
namespace detail {
namespace {

struct Gather {
  static const NodeKind node_kind;
  std::array<std::vector<int>, axis_count> positions{};  ///< none along an axis that stays whole
};

Resampling gather_taps(const Node& node, const Shape& /*source*/, const Box& box) {
  const auto tap_of = [&](std::size_t axis, std::int64_t position) {
    const std::vector<int>& listed = node.get<Gather>().positions[axis];
    return tap_at(listed.empty() ? position : listed[position]);
  };
  return {all_taps(box, tap_of), 0, "gather"};
}

std::string gather_settings(const Node& node) {
  std::string line;
  for (const std::vector<int>& listed : node.get<Gather>().positions) line += joined(listed) + ';';
  return line;
}

const NodeKind Gather::node_kind{.name = "gather",
                                 .crop = crop_resampling<gather_taps>,
                                 .lower = lower_resampling<gather_taps>,
                                 .check_limits = check_taps_fit,
                                 .settings = gather_settings,
                                 .backward = resampling_backward,
                                 .makes_voxels = true,
                                 .may_pool = true};

}  // namespace

int add_gather(Nodes& nodes, int source, std::size_t axis,
               const std::vector<std::int64_t>& positions) {
  Shape shape = nodes[source].shape;
  shape[axis] = std::ssize(positions);
  // Gathers along different axes share one pass.
  Gather joint;
  if (const auto* earlier = nodes[source].as<Gather>();
      earlier != nullptr && earlier->positions[axis].empty()) {
    joint = *earlier;
    source = nodes[source].sources[0];
  }
  joint.positions[axis].assign(positions.begin(), positions.end());
  return add_node(nodes, std::move(joint), {source}, shape);
}

}  // namespace detail

Graph::Value Graph::gather(const Value& x, int axis, const std::vector<std::int64_t>& positions) {
  const int source = index_of("input", x);
  const Shape& shape = x.shape();
  detail::check_rank("input", shape, 1, detail::axis_count);
  const std::size_t along = detail::position_in(shape, axis);
  if (positions.empty()) throw Error("positions", "is empty");
  for (const std::int64_t position : positions) {
    if (position >= 0 && position < shape[along]) continue;
    throw Error("positions", detail::text("has ", position, "; axis ", along, " of ", shape,
                                          " has no such element"));
  }
  return value_at(add_gather(nodes_, source, along, positions));
}

}  // namespace voxfuse
