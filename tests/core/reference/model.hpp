// A network as plain data. Each node is evaluated in float64 as it is added.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/reference/moves.hpp"
#include "core/reference/problem.hpp"

namespace voxfuse::test {

class Model {
 public:
  enum class Kind { input, constant, layer, linear, move };

  struct Node {
    Kind kind;
    std::vector<int> sources{};
    Problem layer{};  ///< its steps read the second source as "other"
    Tensors tensors{};
    Move move{};
    Array value{};
  };

  explicit Model(Precision precision = Precision::float32) : precision_(precision) {}

  /// Weights and values are drawn. These return the node's index.
  int input(const Extents& shape) { return input(drawn(shape)); }
  int input(const Array& values) { return add({.kind = Kind::input, .value = values}); }
  int constant(const Extents& shape) {
    return add({.kind = Kind::constant, .value = drawn(shape)});
  }
  /// The layer's `input` is filled in. Where the value lacks an axis, the layer must be flat.
  int layer(int x, Problem layer, int other = -1);
  int steps(int x, const Steps& steps, int other = -1);
  /// With a weight and a bias, and then `more`. No `groups` gives an instance norm.
  int norm(int x, std::int64_t groups, const Steps& more = {});
  int linear(int x, std::int64_t outputs);
  int move(const std::vector<int>& sources, const Move& move);
  /// They are named "out0", "out1" and so on.
  void output(int value) { outputs_.push_back(value); }

  [[nodiscard]] Extents shape(int value) const { return nodes_.at(value).value.shape; }
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] const std::vector<int>& outputs() const { return outputs_; }
  [[nodiscard]] Precision precision() const { return precision_; }

 private:
  int add(Node node);
  [[nodiscard]] Array drawn(const Extents& shape, std::uint64_t seed = 0) const;

  Precision precision_;
  std::vector<Node> nodes_;
  std::vector<int> outputs_;
};

/// Layers, norms, residuals and moves in any order, with shared values and several outputs.
[[nodiscard]] Model random_model(std::uint64_t seed, Precision precision);

}  // namespace voxfuse::test
