// Pads, rolls and partitions into windows only reorder voxels, and each takes a pass. Following the
// voxels' numbers through them gives one gather that does it all.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "graph/kinds/resampling.hpp"
#include "network/rewrites.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

constexpr std::int64_t fewest_carried = 16;   ///< elements, beside which a voxel's tap is small
constexpr std::int64_t most_moved = 1 << 22;  ///< voxels, as each is followed on the host

/// For each position along an axis, its offset in the source, or nothing where it is a zero.
using Offsets = std::vector<std::optional<std::int64_t>>;

/// A value whose axis `carried` every move has left whole.
struct Numbered {
  std::size_t carried;
  Shape shape;                        ///< with one element along that axis
  std::vector<std::int64_t> numbers;  ///< of the first value's voxels; -1 for a zero
};

std::optional<Resampling> plain_resampling(const Nodes& nodes, const Node& node) {
  if (!node.kind().lower || node.sources.size() != 1) return std::nullopt;
  const Lowered lowered = node.kind().lower(node, nodes[node.sources[0]].shape);
  const auto* const resampling = std::get_if<Resampling>(&lowered);
  const auto blends = [](const ResampleTap& tap) { return tap.first != tap.second; };
  if (!resampling || resampling->fill != 0 || std::ranges::any_of(resampling->taps, blends))
    return std::nullopt;
  return *resampling;
}

std::vector<std::int64_t> numbers_at(const Numbered& source, std::int64_t start,
                                     const std::vector<Offsets>& axes) {
  Offsets all{start};
  for (const Offsets& along : axes) {
    Offsets longer;
    longer.reserve(all.size() * along.size());
    for (const auto& outer : all) {
      for (const auto& inner : along) {
        longer.emplace_back();
        if (outer && inner) longer.back() = outer.value_or(0) + inner.value_or(0);
      }
    }
    all = std::move(longer);
  }
  std::vector<std::int64_t> numbers(all.size());
  std::ranges::transform(all, numbers.begin(), [&](const auto& offset) {
    return offset ? source.numbers[*offset] : ResampleTap::fills;
  });
  return numbers;
}

/// The moves that end in one node, as far back as nothing else reads them.
class Moves {
 public:
  Moves(const Nodes& nodes, const std::vector<std::vector<int>>& readers, int last)
      : nodes_(nodes) {
    for (std::set<int> waiting{last}; !waiting.empty();) {
      const int index = waiting.extract(std::prev(waiting.end())).value();
      const Node& node = nodes[index];
      const auto is_member = [&](int reader) { return members_.contains(reader); };
      const bool may_join = index == last || std::ranges::all_of(readers[index], is_member);
      const bool copies = may_join && (node.is<Concat>() || plain_resampling(nodes, node));
      if (!copies && !(may_join && node.kind().view)) {
        sources_.push_back(index);
        continue;
      }
      members_.insert(index);
      waiting.insert(node.sources.begin(), node.sources.end());
      passes_ += copies || merges_moved_axes(node) ? 1 : 0;
    }
  }

  [[nodiscard]] const std::set<int>& members() const { return members_; }
  [[nodiscard]] int source() const { return sources_.front(); }

  /// With the axis of the source that it carries. Nothing unless a gather would save passes.
  [[nodiscard]] std::optional<std::pair<std::size_t, Numbered>> followed() const {
    if (sources_.size() != 1 || passes_ < 2) return std::nullopt;
    const Shape& shape = nodes_[source()].shape;
    if (shape.size() <= d_axis || shape.elements() == 0) return std::nullopt;
    for (const std::size_t carried : {std::size_t{c_axis}, shape.size() - 1}) {
      if (shape[carried] < fewest_carried) continue;
      if (std::optional<Numbered> last = follow(carried)) return std::pair(carried, *last);
    }
    return std::nullopt;
  }

 private:
  /// As a partition into windows does. Strides cannot express that.
  [[nodiscard]] bool merges_moved_axes(const Node& node) const {
    if (!is_reshape(node)) return false;
    const Node& source = nodes_[node.sources[0]];
    return source.kind().unview && source.shape.size() > axis_count &&
           node.shape.size() < source.shape.size();
  }

  [[nodiscard]] std::optional<Numbered> follow(std::size_t carried) const {
    const std::int64_t extent = nodes_[source()].shape[carried];
    const auto is_small = [&](int index) {
      return nodes_[index].shape.elements() <= most_moved * extent;
    };
    if (!is_small(source()) || !std::ranges::all_of(members_, is_small)) return std::nullopt;
    std::map<int, Numbered> values;
    Numbered& first = values[source()] = {carried, nodes_[source()].shape, {}};
    first.shape[carried] = 1;
    first.numbers.resize(first.shape.elements());
    std::iota(first.numbers.begin(), first.numbers.end(), 0);
    for (const int index : members_) {
      Node node = nodes_[index];
      const Numbered& from = values.at(node.sources[0]);
      const auto moved = node.kind().moved_axis;
      const int axis =
          moved ? moved(node, nodes_[node.sources[0]].shape, static_cast<int>(from.carried))
                : static_cast<int>(from.carried);
      if (axis < 0 || node.shape[axis] != extent) return std::nullopt;
      node.shape[axis] = 1;
      const auto numbers = node.is<Concat>()  ? joined_numbers(node, axis, values)
                           : node.kind().view ? viewed_numbers(node, from)
                                              : resampled_numbers(nodes_[index], from);
      if (!numbers) return std::nullopt;
      values[index] = {static_cast<std::size_t>(axis), node.shape, *numbers};
    }
    return values.at(*members_.rbegin());
  }

  using Numbers = std::optional<std::vector<std::int64_t>>;

  static Numbers joined_numbers(const Node& node, std::size_t carried,
                                const std::map<int, Numbered>& values) {
    const std::size_t axis = node.get<Concat>().axis;
    const auto differs = [&](int part) { return values.at(part).carried != carried; };
    if (axis == carried || std::ranges::any_of(node.sources, differs)) return std::nullopt;
    const std::int64_t runs = std::accumulate(node.shape.begin(), node.shape.begin() + axis,
                                              std::int64_t{1}, std::multiplies{});
    std::vector<std::int64_t> numbers;
    for (std::int64_t run = 0; run < runs; ++run) {
      for (const int part : node.sources) {
        const std::vector<std::int64_t>& own = values.at(part).numbers;
        const std::int64_t length = std::ssize(own) / runs;
        numbers.insert(numbers.end(), own.begin() + run * length, own.begin() + (run + 1) * length);
      }
    }
    return numbers;
  }

  static Numbers viewed_numbers(const Node& node, const Numbered& from) {
    const auto* const stepping = node.as<Stepping>();
    if (stepping && stepping->axis == from.carried) return std::nullopt;
    const std::optional<Place> seen =
        node.kind().view(node, {.spec = row_major(ElementType::float32, from.shape)});
    if (!seen) return std::nullopt;
    std::vector<Offsets> axes(node.shape.size());
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      for (std::int64_t at = 0; at < node.shape[axis]; ++at)
        axes[axis].emplace_back(at * seen->spec.strides[axis]);
    }
    return numbers_at(from, seen->offset, axes);
  }

  [[nodiscard]] Numbers resampled_numbers(const Node& node, const Numbered& from) const {
    std::optional<Resampling> resampling = plain_resampling(nodes_, node);
    const Shape strides = row_major(ElementType::float32, from.shape).strides;
    std::vector<Offsets> axes;
    const Box whole = all_of(node.shape);
    for (std::size_t axis = 0; resampling && axis < node.shape.size(); ++axis) {
      Offsets along;
      for (const ResampleTap& tap : taps_along(*resampling, whole, axis)) {
        if (axis == from.carried && tap.first != std::ssize(along)) return std::nullopt;
        along.push_back(tap.first < 0 ? std::nullopt : std::optional(tap.first * strides[axis]));
      }
      if (axis != from.carried) axes.push_back(std::move(along));
    }
    return numbers_at(from, 0, axes);
  }

  const Nodes& nodes_;
  std::set<int> members_;
  std::vector<int> sources_;
  int passes_ = 0;
};

/// The order that brings this axis to the front.
std::vector<int> to_front(std::size_t axis, std::size_t rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  const auto own = order.begin() + static_cast<std::ptrdiff_t>(axis);
  std::rotate(order.begin(), own, own + 1);
  return order;
}

int add_joined(Nodes& nodes, int source, std::size_t carried, const Numbered& result) {
  const Shape from = nodes[source].shape;
  const int in_front = add_transpose(nodes, source, to_front(carried, from.size()));
  const int rows =
      add_reshape(nodes, in_front, {1, from[carried], from.elements() / from[carried]});
  const std::vector<int> order = to_front(result.carried, result.shape.size());
  Shape shape;
  std::vector<int> back(order.size());
  for (const int axis : order) {
    back[axis] = static_cast<int>(shape.size());
    shape.push_back(shape.empty() ? from[carried] : result.shape[axis]);
  }
  const int moved = add_gather(nodes, rows, d_axis, result.numbers);
  return add_transpose(nodes, add_reshape(nodes, moved, shape), back);
}

}  // namespace

Nodes with_moves_joined(const Nodes& nodes) {
  struct Joined {
    int source;
    std::pair<std::size_t, Numbered> result;
  };
  const std::vector<std::vector<int>> readers = readers_in(nodes);
  std::map<int, Joined> joined;
  std::set<int> taken;
  for (auto last = static_cast<int>(nodes.size()); last-- > 0;) {
    const Node& node = nodes[last];
    if (readers[last].empty() || taken.contains(last) || node.stays_wide) continue;
    const Moves moves(nodes, readers, last);
    if (auto result = moves.followed()) {
      joined.emplace(last, Joined{moves.source(), std::move(*result)});
      taken.insert(moves.members().begin(), moves.members().end());
    }
  }
  Rewritten result(nodes);
  for (int index = 0; index < std::ssize(nodes); ++index) {
    result.copy(index);
    const auto found = joined.find(index);
    if (found == joined.end()) continue;
    const std::size_t first = result.nodes.size();
    const auto& [source, moved] = found->second;
    result.moved_to[index] =
        add_joined(result.nodes, result.moved_to[source], moved.first, moved.second);
    for (std::size_t added = first; added < result.nodes.size(); ++added)
      result.nodes[added].name = name_of(nodes, index);
  }
  return std::move(result.nodes);
}

}  // namespace voxfuse::detail
