// What the passes over a graph ask of a kind of node. Each kind is one file in graph/kinds, with
// the member of `Graph` that checks it and gives its shape.
#pragma once

#include <optional>
#include <string>

#include "graph/lowered.hpp"
#include "tensor/place.hpp"

namespace voxfuse::detail {

struct Node;
struct NodeCrop;
class Reverse;

/// `source` is always the shape of the node's first source. Any function may be null.
struct NodeKind {
  const char* name;

  /// Narrows a crop that has the wanted box, and needs all of its sources. With `may_wrap`,
  /// circular padding may ask for positions past a source's ends. If null, it cannot be cut.
  void (*crop)(NodeCrop& crop, const Node& node, bool may_wrap) = nullptr;

  /// The pass that computes it. Convolutions and steps have none, as they are fused into plans.
  Lowered (*lower)(const Node& node, const Shape& source) = nullptr;
  /// How an inner tensor holds its value, if not as the network's others.
  TensorSpec (*layout)(const Node& node, ElementType type) = nullptr;
  /// For a node that only sees its source's memory anew. Nothing if the strides forbid it.
  std::optional<Place> (*view)(const Node& node, const Place& of_source) = nullptr;
  /// Where the source must lie for the view to lie at `place`, if anywhere.
  std::optional<Place> (*unview)(const Node& node, const Shape& source,
                                 const Place& place) = nullptr;
  /// Throws if a network of this type cannot run it.
  void (*check_limits)(const Node& node, const Shape& source, ElementType type) = nullptr;

  /// Where a source's axis ends up, or -1. If null, axes align from the last.
  int (*moved_axis)(const Node& node, const Shape& source, int position) = nullptr;
  bool (*pads_circularly)(const Node& node) = nullptr;
  /// What ranks and `set_weights` compare of it, beside its shape.
  std::string (*settings)(const Node& node) = nullptr;
  /// Gives its sources and weights their gradients. If null, a gradient that reaches it is refused.
  void (*backward)(Reverse& back) = nullptr;

  bool gives_indices = false;   ///< which must stay exact
  bool makes_voxels = false;    ///< it lays out voxels anew, so an axis of one element may grow
  bool may_pool = false;        ///< so it can end a layer, or count as one if it shrinks its source
  bool reads_anywhere = false;  ///< in its first source, for any box
};

/// A kind's settings name it in a member. For types that serve elsewhere too, this is specialised.
template <class Settings>
inline constexpr const NodeKind* kind_for = &Settings::node_kind;

}  // namespace voxfuse::detail
