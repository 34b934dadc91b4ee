// A network held as data: values of known shapes, and the nodes that compute them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>
#include <voxfuse/convolution.hpp>
#include <voxfuse/node_options.hpp>
#include <voxfuse/shape.hpp>
#include <voxfuse/tail.hpp>
#include <voxfuse/tensor.hpp>

namespace voxfuse {

/// The names, formulas and defaults are those of ONNX's Resize. As in ONNX Runtime, `nearest`
/// computes its positions in float32, and a resize that keeps the whole shape changes nothing.
struct Resize {
  enum class Mode { nearest, linear, cubic };
  enum class Coordinates {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    align_corners,
    asymmetric,
    tf_half_pixel_for_nn,
  };
  enum class Rounding { round_prefer_floor, round_prefer_ceil, floor, ceil };

  /// One for each axis of the value. Without `sizes`, an extent is its product with the scale,
  /// rounded down. Without `scales`, a scale is the ratio of the extents.
  Shape sizes{};
  std::vector<double> scales{};
  Mode mode = Mode::nearest;  ///< any other must leave n and c as they are
  Coordinates coordinates = Coordinates::half_pixel;
  Rounding rounding = Rounding::round_prefer_floor;  ///< of `nearest`
  double cubic_coefficient = -0.75;
  bool exclude_outside = false;  ///< `cubic` then gives no weight to voxels beyond the ends
};

struct Pad {
  /// One for each axis of the value. A negative one crops, before any padding is added.
  Shape before{};
  Shape after{};
  PaddingMode mode = PaddingMode::zeros;
  double value = 0;  ///< stands in for the zeros of that mode
};

struct ArgmaxOptions {
  bool keepdim = false;
  bool last = false;  ///< of equal values the last wins, not the first
};

namespace detail {
struct Node;
struct GraphAccess;
}  // namespace detail

/// Each member that adds a node checks it at once, and returns its value. If it throws, the graph
/// computes what it did before. Nodes that no output needs are never run.
///
/// A value has up to five axes, which a Tail knows as (n), (n, c), (n, c, w), (n, c, h, w) or
/// (n, c, d, h, w). Of a `Triple`, the entries for axes that the value lacks are ignored. Only
/// `reshape`, `transpose`, `slice`, `compute`, `take` and `scatter` take and give more axes. An
/// `int` axis is a position, and a negative one counts from the end. An input may be empty, as a
/// batch of no samples is. What is made from it must be empty too, and takes no work.
///
/// A graph shares the weights and constant operands that it is given. A Network copies them.
class Graph {
 public:
  /// Stands for one result, in the graph that returned it and in copies of that graph.
  class Value {
   public:
    [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
    /// For the tails of that graph, as in `Tail{}.add(skip)`.
    operator Operand() const;

   private:
    friend class Graph;

    std::string key_;
    Shape shape_;
  };

  /// An input or an output.
  struct Port {
    std::string name;
    TensorSpec spec;             ///< of an output, row-major
    bool holds_indices = false;  ///< it comes from `argmax`, so a View of integers can take it
  };

  Graph();
  Graph(const Graph& other);
  Graph(Graph&& other) noexcept;
  Graph& operator=(const Graph& other);
  Graph& operator=(Graph&& other) noexcept;
  ~Graph();

  /// `execute` takes only this shape, and unless the network converts, this type and these strides.
  /// The outputs have the first input's type.
  Value input(std::string name, const TensorSpec& spec);
  /// Of any element type, on the host or the device.
  Value constant(Tensor values);
  /// Returns the tensor, which wherever it is then used is what `set_weights` replaces by this
  /// name.
  Tensor weight(const std::string& name, Tensor values);
  /// Any value may be an output, under several names too.
  void output(std::string name, const Value& value);
  /// What `describe()`, `profile()` and errors call the node. Names need not differ.
  void set_name(const Value& value, std::string name);

  /// Says that the node reads or gives whole numbers up to this size, which must stay exact. A
  /// network that would round them in its inner tensors is then refused.
  void keep_exact(const Value& value, double largest);

  /// What a Plan computes. `x` has 3 to 5 axes, and the weight has as many, or five.
  Value convolve(const Value& x, const Convolution& convolution, const Tail& tail = {});
  /// Steps alone. How they are shared among calls makes no difference to what is fused.
  /// Their operands are numbers, Views, `Saved` or Values; no other `Input`.
  Value apply(const Value& x, const Tail& steps);
  /// x · weightᵀ + bias over the last axis. The weight is (out, in), and the bias (out).
  Value linear(const Value& x, const Tensor& weight, const Tensor& bias = {});

  Value resize(const Value& x, const Resize& how);
  /// Padding of any width repeats its pattern, as in NumPy.
  Value pad(const Value& x, const Pad& how);
  Value concat(const std::vector<Value>& parts, int axis);
  /// `count` elements, the first at `start` and each further one `step` on, which may be negative.
  /// All must exist.
  Value slice(const Value& x, int axis, std::int64_t start, std::int64_t count,
              std::int64_t step = 1);
  /// The elements at these positions along an axis, in any order and any number of times.
  Value gather(const Value& x, int axis, const std::vector<std::int64_t>& positions);
  /// The elements keep their row-major order.
  Value reshape(const Value& x, const Shape& shape);
  /// Axis `i` of the result is axis `order[i]` of `x`.
  Value transpose(const Value& x, const std::vector<int>& order);
  /// The position of the largest value along an axis; NaN counts as largest. Later nodes read
  /// these whole numbers like any others.
  Value argmax(const Value& x, int axis, const ArgmaxOptions& options = {});

  /// The operands broadcast, as in NumPy.
  Value compute(Function function, const std::vector<Value>& operands);
  /// The elements along an axis that `indices` names, which has as many axes and broadcasts with
  /// `x` along the others. A negative index counts from the end, and one that names none gives NaN.
  Value take(const Value& x, const Value& indices, int axis);
  /// The other way: `x` with each update at its index along the axis, in their order. An index that
  /// names no element drops its update.
  Value scatter(const Value& x, const Value& indices, const Value& updates, int axis,
                Scatter how = Scatter::replace);

  /// Over the last two axes. Those before them broadcast.
  Value matmul(const Value& left, const Value& right);
  /// softmax(scale · queries · keysᵀ + biases) · values, each of (..., tokens, features). The
  /// scores are never stored. Up to two biases broadcast to their shape, and minus infinity masks a
  /// key.
  Value attention(const Value& queries, const Value& keys, const Value& values,
                  const std::vector<Value>& biases = {}, const AttentionOptions& options = {});

  /// As in PyTorch, in 3D or 2D: the grid is (n, d, h, w, 3), with x, y and z from -1 to 1. A
  /// position that is NaN gives NaN.
  Value grid_sample(const Value& x, const Value& grid, const GridSample& how = {});
  /// Such a grid for a volume of this shape, from a `theta` of (n, 3, 4) or (n, 2, 3).
  Value affine_grid(const Value& theta, const Shape& size, bool align_corners = false);

  /// In the order in which they were added.
  [[nodiscard]] std::vector<Port> inputs() const;
  [[nodiscard]] std::vector<Port> outputs() const;
  [[nodiscard]] std::vector<Port> weights() const;

  /// For a reader of model files, whose weights may be folded into others: how to make this graph
  /// with some of them replaced, and some kept apart and by name. It lapses when a node is added.
  using Remake = std::function<Graph(const std::map<std::string, Tensor>& replaced,
                                     const std::vector<std::string>& apart)>;
  void set_remake(std::vector<Port> weights, Remake remake);

  friend const std::vector<detail::Node>& nodes_of(const Graph& graph) noexcept {
    return graph.nodes_;
  }

 private:
  friend struct detail::GraphAccess;

  [[nodiscard]] int index_of(const char* argument, const Value& value) const;
  [[nodiscard]] Value value_at(int index) const;

  std::vector<detail::Node> nodes_;
  std::vector<Port> weights_;
  std::vector<Port> remade_weights_;
  Remake remake_;
  std::size_t remade_nodes_ = 0;
};

}  // namespace voxfuse
