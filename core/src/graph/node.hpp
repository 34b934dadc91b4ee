// The nodes of a graph. Each makes one value, which has the node's index.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>
#include <voxfuse/detail/boxes.hpp>
#include <voxfuse/graph.hpp>

#include "graph/node_kind.hpp"
#include "graph/step.hpp"

namespace voxfuse::detail {

// The kinds that passes tell apart. Convolutions and steps are in their form for five axes, and no
// step drops an axis. A step's second source, if it has one, is its operand.

struct InputPort {
  static const NodeKind node_kind;
  Graph::Port port;
  bool sets_volume = true;  ///< not a gradient or a saved value, whose ranks own what they wrote
  bool is_wide = false;     ///< it has the type of the arithmetic, whatever the other ports have
};
struct OutputPort {
  static const NodeKind node_kind;
  Graph::Port port;
  /// For a backward pass. Its strides are fixed, so later nodes can read it there.
  bool is_saved = false;
  bool is_wide = false;
};
struct Concat {
  static const NodeKind node_kind;
  std::size_t axis;
};
/// A `Partial` of all voxels for each sample and channel, as a value of shape (1, n, c, 4).
struct Summary {
  static const NodeKind node_kind;
  Reducer reducer;
  /// If there is one, the values are its products, and the shape is (1, 1, weights, 4). It has no
  /// padding.
  std::optional<Correlation> products{};
};

extern const NodeKind constant_kind, convolution_kind, step_kind, slice_kind, pad_kind, merge_kind,
    function_kind, take_kind, scatter_kind, warp_kind, attention_kind, correlation_kind;
template <>
inline constexpr const NodeKind* kind_for<Tensor> = &constant_kind;
template <>
inline constexpr const NodeKind* kind_for<Convolution> = &convolution_kind;
template <>
inline constexpr const NodeKind* kind_for<Step> = &step_kind;
template <>
inline constexpr const NodeKind* kind_for<Stepping> = &slice_kind;
template <>
inline constexpr const NodeKind* kind_for<Pad> = &pad_kind;
template <>
inline constexpr const NodeKind* kind_for<Merge> = &merge_kind;
template <>
inline constexpr const NodeKind* kind_for<Function> = &function_kind;
template <>
inline constexpr const NodeKind* kind_for<Take> = &take_kind;
template <>
inline constexpr const NodeKind* kind_for<Scattering> = &scatter_kind;
template <>
inline constexpr const NodeKind* kind_for<GridSample> = &warp_kind;
template <>
inline constexpr const NodeKind* kind_for<Attention> = &attention_kind;
template <>
inline constexpr const NodeKind* kind_for<Correlation> = &correlation_kind;

/// A kind with its settings, which copies share.
class Operation {
 public:
  template <class Settings>
  Operation(Settings settings)
      : kind_(kind_for<Settings>), settings_(std::make_shared<Settings>(std::move(settings))) {}

  [[nodiscard]] const NodeKind& kind() const { return *kind_; }
  /// Null if it is of another kind.
  template <class Settings>
  [[nodiscard]] const Settings* as() const {
    return kind_ == kind_for<Settings> ? static_cast<const Settings*>(settings_.get()) : nullptr;
  }

 private:
  const NodeKind* kind_;
  std::shared_ptr<const void> settings_;
};

struct Node {
  Operation work;
  std::vector<int> sources{};  ///< earlier nodes
  Shape shape{};
  std::string name{};
  std::string key{};         ///< that no node of another graph has
  double largest_exact = 0;  ///< see `Graph::keep_exact`
  bool stays_wide = false;   ///< see `keep_wide`
  int first_of_call = 0;     ///< of the nodes that one member of Graph added

  [[nodiscard]] const NodeKind& kind() const { return work.kind(); }
  template <class Settings>
  [[nodiscard]] const Settings* as() const {
    return work.as<Settings>();
  }
  template <class Settings>
  [[nodiscard]] bool is() const {
    return as<Settings>() != nullptr;
  }
  template <class Settings>
  [[nodiscard]] const Settings& get() const {
    if (const Settings* settings = as<Settings>()) return *settings;
    throw std::logic_error("voxfuse: a node is of another kind");
  }
};

using Nodes = std::vector<Node>;

struct GraphAccess {
  static Nodes& nodes(Graph& graph) { return graph.nodes_; }
  static Graph::Value value_at(const Graph& graph, int index) { return graph.value_at(index); }
  static int index_of(const Graph& graph, const Graph::Value& value) {
    return graph.index_of("value", value);
  }
  /// It has the same named weights.
  static Graph without_nodes(const Graph& graph) {
    Graph result;
    result.weights_ = graph.weights_;
    return result;
  }
  /// Empty if it has lapsed.
  static Graph::Remake remake(const Graph& graph) {
    return graph.remade_nodes_ == graph.nodes_.size() ? graph.remake_ : nullptr;
  }
};

/// What one node needs of its sources to compute a box of its value.
struct NodeCrop {
  Box box;                 ///< what it computes, which holds what was wanted
  std::vector<Box> needs;  ///< of each source; empty for a part of a concatenation that it misses
  Operation work;
  std::vector<std::int64_t> traits{};  ///< all in `work` that depends on the box,
  std::vector<std::int64_t> taps{};    ///< but for what may differ at every place
};

/// Checks the shape, and returns the node's index.
int add_node(Nodes& nodes, Operation work, std::vector<int> sources, const Shape& shape);
/// Of a node whose sources are among these.
int add_copy(Nodes& nodes, const Node& node);
/// A position of -1 gives zero.
int add_gather(Nodes& nodes, int source, std::size_t axis,
               const std::vector<std::int64_t>& positions);
int add_pad(Nodes& nodes, int source, const Pad& how);
/// These three add nothing if they would change nothing.
int add_slice(Nodes& nodes, int source, const Stepping& stepping, std::int64_t count);
int add_reshape(Nodes& nodes, int source, const Shape& shape);
int add_transpose(Nodes& nodes, int source, const std::vector<int>& order);
/// `saved` has the values that steps may name before any is saved.
int add_steps(Nodes& nodes, int source, const Tail& tail, std::map<std::string, int> saved);

/// -1 if this graph has no such node.
int find_node(const Nodes& nodes, const std::string& key);
/// The caller's, or one from its kind and position.
std::string name_of(const Nodes& nodes, int index);
/// Its kind, shape, sources and settings, by which graphs are compared.
std::string outline_of(const Node& node);
/// For each value, the nodes that read it and that an output needs, in order, once for each read.
std::vector<std::vector<int>> readers_in(const Nodes& nodes);
/// The node itself, or the one whose memory it is a view of.
const Node& origin_of(const Nodes& nodes, int index);
/// Where the source of this number starts in a concatenation, along its axis.
std::int64_t start_of_part(const Nodes& nodes, const Node& concat, std::ptrdiff_t nth);
/// How an inner tensor of this type holds its value.
TensorSpec inner_spec_of(const Node& node, ElementType type, bool channels_last);
bool is_wide_port(const Node& node);
bool pads_circularly(const Node& node);
bool is_reshape(const Node& node);
/// For positions and indices: neither the value nor what it is made from, back to the layers before
/// it, is stored in two bytes.
void keep_wide(Nodes& nodes, int value);
/// As in NumPy, or else an Error about the argument.
Shape broadcast_shape(const char* argument, const Shape& one, const Shape& other);

/// The padding that a correlation of these shapes reads, which it then no longer adds.
Pad take_padding(Correlation& how, const Shape& outputs, const Shape& inputs);
/// What one without padding reads of its second source, for a box of its first.
Box correlated_box(const Correlation& how, const Box& outputs, const Shape& inputs);

/// Lets one name stand for all nodes from `first` on, and returns `last`.
int end_call(Nodes& nodes, std::size_t first, int last);
// These three throw an Error about the argument unless the shape suits it.
void check_rank(const char* argument, const Shape& shape, std::size_t least, std::size_t most);
void check_one_per_axis(const char* argument, std::size_t count, const Shape& shape);
/// A negative axis counts from the end.
std::size_t position_in(const Shape& shape, int axis, const char* argument = "axis");

}  // namespace voxfuse::detail
