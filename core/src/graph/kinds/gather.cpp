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
                                 .makes_voxels = true,
                                 .may_pool = true};

}  // namespace
}  // namespace detail

Graph::Value Graph::gather(const Value& x, int axis, const std::vector<std::int64_t>& positions) {
  int source = index_of("input", x);
  Shape shape = x.shape();
  detail::check_rank("input", shape, 1, detail::axis_count);
  const std::size_t along = detail::position_in(shape, axis);
  if (positions.empty()) throw Error("positions", "is empty");
  for (const std::int64_t position : positions) {
    if (position >= 0 && position < shape[along]) continue;
    throw Error("positions", detail::text("has ", position, "; axis ", along, " of ", shape,
                                          " has no such element"));
  }
  shape[along] = std::ssize(positions);
  // Gathers along different axes share one pass.
  detail::Gather joint;
  if (const auto* earlier = nodes_[source].as<detail::Gather>();
      earlier != nullptr && earlier->positions[along].empty()) {
    joint = *earlier;
    source = nodes_[source].sources[0];
  }
  joint.positions[along].assign(positions.begin(), positions.end());
  return value_at(add_node(nodes_, std::move(joint), {source}, shape));
}

}  // namespace voxfuse
