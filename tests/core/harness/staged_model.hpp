// From a model's plain data to a Graph.
#pragma once

#include <algorithm>
#include <deque>
#include <initializer_list>

#include "core/harness/planned.hpp"
#include "core/harness/translator.hpp"
#include "core/reference/model.hpp"

namespace voxfuse::test {

/// The names are in the order of the enum.
template <class Enum>
Enum enum_named(const std::string& name, std::initializer_list<std::string_view> names) {
  return static_cast<Enum>(std::find(names.begin(), names.end(), name) - names.begin());
}

inline Graph::Value add_move(Graph& graph, const Move& move,
                             const std::vector<Graph::Value>& sources) {
  const Graph::Value& x = sources.front();
  if (move.op == "concat") return graph.concat(sources, move.axis);
  if (move.op == "slice") return graph.slice(x, move.axis, move.start, move.count, move.step);
  if (move.op == "gather") return graph.gather(x, move.axis, move.positions);
  if (move.op == "reshape") return graph.reshape(x, to_shape(move.shape));
  if (move.op == "transpose") return graph.transpose(x, move.order);
  if (move.op == "argmax") return graph.argmax(x, move.axis, {move.keepdim, move.last});
  if (move.op == "pad") {
    return graph.pad(
        x, {to_shape(move.before), to_shape(move.after), to_padding_mode(move.mode), move.value});
  }
  return graph.resize(
      x, {to_shape(move.shape), move.scales,
          enum_named<Resize::Mode>(move.mode, {"nearest", "linear"}),
          enum_named<Resize::Coordinates>(
              move.coordinates, {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                 "align_corners", "asymmetric", "tf_half_pixel_for_nn"}),
          enum_named<Resize::Rounding>(
              move.rounding, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})});
}

/// The model's graph, with the Views that it needs.
class StagedModel {
 public:
  /// With a precision to train in, all tensors have that, and the weights have names.
  StagedModel(const Model& model, const Setup& setup, bool on_host,
              std::optional<Precision> trained = {})
      : setup_(setup),
        precision_(trained.value_or(model.precision())),
        on_host_(on_host),
        names_weights_(trained.has_value()) {
    for (const Model::Node& node : model.nodes()) {
      values_.push_back(add(node));
      if (node.kind != Model::Kind::input)
        graph.set_name(values_.back(), "node" + std::to_string(values_.size() - 1));
    }
    for (const int value : model.outputs()) {
      graph.output("out" + std::to_string(outputs.size()), values_[value]);
      outputs.emplace_back(filled(model.shape(value), unwritten), setup.output, precision_,
                           on_host);
    }
  }

  void overwrite_constants() const {
    for (const Translator& translator : translators_) translator.overwrite_constants();
    for (const Staged& constant : constants_) constant.overwrite_with_nan();
  }

  Graph graph;
  std::vector<Staged> inputs;
  std::vector<Staged> outputs;
  Tensors weights;  ///< if it names them

 private:
  Tensor as_weight(const Staged& staged, const std::string& role) {
    if (!names_weights_) return staged.tensor();
    const std::string name = role + std::to_string(weights.size());
    weights[name] = staged.read();
    return graph.weight(name, staged.tensor());
  }

  Tensor constant(const Array& array) {
    return as_weight(constants_.emplace_back(array, setup_.operands, precision_, on_host_),
                     "constant");
  }

  Graph::Value add(const Model::Node& node) {
    std::vector<Graph::Value> sources;
    sources.reserve(node.sources.size());
    for (const int source : node.sources) sources.push_back(values_[source]);
    if (node.kind == Model::Kind::input) {
      inputs.emplace_back(node.value, setup_.input, precision_, on_host_);
      return graph.input("in" + std::to_string(inputs.size()), inputs.back().tensor().spec());
    }
    if (node.kind == Model::Kind::constant) return graph.constant(constant(node.value));
    if (node.kind == Model::Kind::move) return add_move(graph, node.move, sources);
    if (node.kind == Model::Kind::linear) {
      return graph.linear(sources[0], constant(node.tensors.at("weight")),
                          constant(node.tensors.at("bias")));
    }
    Translator& translator = translators_.emplace_back(node.layer, node.tensors, setup_, on_host_);
    translator.naming = [this](const Staged& staged, const std::string& role) {
      return as_weight(staged, role);
    };
    translator.bind("other", sources.back());
    const Tail tail = translator.tail(node.layer.tail);
    return node.layer.op == Operator::none
               ? graph.apply(sources[0], tail)
               : graph.convolve(sources[0], translator.convolution(), tail);
  }

  const Setup& setup_;
  Precision precision_;
  bool on_host_;
  bool names_weights_;
  std::vector<Graph::Value> values_;
  std::deque<Translator> translators_;
  std::vector<Staged> constants_;
};

}  // namespace voxfuse::test
