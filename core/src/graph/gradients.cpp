// The ports of a graph's gradients.
#include <algorithm>
#include <functional>
#include <utility>
#include <voxfuse/error.hpp>
#include <voxfuse/gradients.hpp>

#include "common/text.hpp"
#include "graph/reverse.hpp"
#include "tensor/layout.hpp"
#include "tensor/place.hpp"

namespace voxfuse {
namespace detail {
namespace {

using PortList = std::vector<Graph::Port>;

std::string gradient_name(const std::string& name) { return name + ".grad"; }

const Graph::Port& port_among(const char* argument, const std::string& name, const PortList& ports,
                              const char* kinds) {
  const auto found = std::ranges::find(ports, name, &Graph::Port::name);
  if (found != ports.end()) return *found;
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Graph::Port::name);
  throw Error(argument,
              text('"', name, "\" is unknown; the graph's ", kinds, " are ", joined(names)));
}

/// The options, checked against the graph's ports.
struct GradientRequest {
  GradientRequest(const Graph& graph, const GradientOptions& options)
      : from(options.from),
        keeps(options.keeps),
        saves_channels_last(options.saves_channels_last),
        mixes_types(options.mixes_types) {
    PortList sources = graph.inputs();
    if (sources.empty()) throw Error("graph", "has no input");
    const TensorSpec first = sources.front().spec;
    std::ranges::copy(graph.weights(), std::back_inserter(sources));
    if (options.of.empty()) throw Error("of", "names no input and no weight");
    for (const std::string& name : options.of) {
      of.push_back(port_among("of", name, sources, "inputs and weights"));
      if (std::ranges::count(options.of, name) > 1)
        throw Error("of", text('"', name, "\" is given twice"));
      if (std::ranges::count(sources, name, &Graph::Port::name) > 1)
        throw Error("of", text('"', name, "\" is both an input and a weight"));
    }
    const PortList outputs = graph.outputs();
    for (const std::string& name : keeps) port_among("keeps", name, outputs, "outputs");
    for (const auto& [name, spec] : from) {
      const Shape& shape = port_among("from", name, outputs, "outputs").spec.shape;
      if (spec.shape != shape)
        throw Error("from", text('"', name, "\" has shape ", spec.shape, "; it must be ", shape));
    }
    for (const Graph::Port& port : outputs) {
      if (options.from.empty() && !port.holds_indices)
        from[port.name] = contiguous_like(first.strides, first.type, port.spec.shape);
    }
    if (from.empty()) throw Error("graph", "has no output with a gradient");
  }

  PortList of;
  std::map<std::string, TensorSpec> from;
  std::vector<std::string> keeps;
  bool saves_channels_last;
  bool mixes_types;
};

Term further_input(Graph& graph, const std::string& name, const TensorSpec& spec,
                   bool is_wide = false) {
  const Term input(graph, graph.input(name, spec));
  input.nodes()[input.index()].work = InputPort{{name, spec}, false, is_wide};
  return input;
}

/// A copy with other nodes. `rewrite` gets each with its sources moved, and gives what stands for
/// it.
Graph with_nodes_rewritten(const Graph& given,
                           const std::function<int(Graph&, const Node&, int)>& rewrite) {
  Graph graph = GraphAccess::without_nodes(given);
  Nodes& nodes = GraphAccess::nodes(graph);
  std::vector<int> moved_to;
  for (Node node : nodes_of(given)) {
    const auto index = static_cast<int>(moved_to.size());
    for (int& source : node.sources) source = moved_to[source];
    const std::size_t first = nodes.size();
    moved_to.push_back(rewrite(graph, node, index));
    for (std::size_t added = first; added < nodes.size(); ++added)
      nodes[added].name = name_of(nodes_of(given), index);
  }
  return graph;
}

/// The forward pass, and after it the backward one.
class JointGraph {
 public:
  /// If it `will_split`, statistics of the forward pass would have to be saved.
  JointGraph(const Graph& given, const GradientRequest& request, bool will_split)
      : saves_channels_last_(request.saves_channels_last) {
    Statistics* const shared = !will_split || request.mixes_types ? &statistics_ : nullptr;
    graph_ = with_nodes_rewritten(given, [&](Graph& graph, const Node& node, int /*index*/) {
      if (const auto* step = node.as<Step>(); step && is_norm(*step))
        return with_parameters_apart({graph, node.sources[0]}, *step, shared).index();
      if (const auto* input = node.as<InputPort>())
        inputs_[input->port.name] = static_cast<int>(nodes_of(graph).size());
      if (const auto* output = node.as<OutputPort>()) {
        results_[output->port.name] = node.sources[0];
        if (std::ranges::count(request.keeps, output->port.name) == 0) return -1;
      }
      return add_copy(GraphAccess::nodes(graph), node);
    });
    forward_nodes_ = static_cast<int>(nodes_of(graph_).size());
    add_backward(request);
  }

  [[nodiscard]] const Graph& whole() const { return graph_; }

  [[nodiscard]] Graph forward() const {
    Graph graph = graph_;
    Nodes& nodes = GraphAccess::nodes(graph);
    nodes.erase(nodes.begin() + forward_nodes_, nodes.end());
    for (const auto& [index, name] : saved()) {
      graph.output(name, Term(graph, index).value());
      nodes.back().work =
          OutputPort{{name, saved_spec(nodes[index])}, true, nodes[index].is<Merge>()};
    }
    return graph;
  }

  [[nodiscard]] Graph backward() const {
    const std::map<int, std::string> names = saved();
    return with_nodes_rewritten(graph_, [&](Graph& graph, const Node& node, int index) {
      if (index < forward_nodes_ && node.is<OutputPort>()) return -1;
      // The node stays, unused, so that the graph still has its weights by name.
      const int copy = add_copy(GraphAccess::nodes(graph), node);
      if (!names.contains(index)) return copy;
      return further_input(graph, names.at(index), saved_spec(node), node.is<Merge>()).index();
    });
  }

 private:
  void add_backward(const GradientRequest& request) {
    std::vector<int> inputs;
    std::set<std::string> weights;
    for (const Graph::Port& port : request.of) {
      if (inputs_.contains(port.name)) {
        inputs.push_back(inputs_.at(port.name));
      } else {
        weights.insert(port.name);
      }
    }
    Reverse back(graph_, inputs, std::move(weights), statistics_);
    for (const auto& [name, spec] : request.from)
      back.seed(results_.at(name), further_input(graph_, gradient_name(name), spec));
    back.run();
    for (const auto& [name, spec, holds_indices] : request.of) {
      const bool is_input = inputs_.contains(name);
      std::optional<Term> found = is_input ? back.of_input(inputs_.at(name)) : back.of_weight(name);
      if (!found) found = zeros(spec.shape);
      graph_.output(gradient_name(name), found->reshaped(spec.shape).value());
      Node& added = GraphAccess::nodes(graph_).back();
      if (request.mixes_types && !is_input && size_of(spec.type) >= sizeof(float))
        added.work = OutputPort{.port = added.get<OutputPort>().port, .is_wide = true};
    }
  }

  [[nodiscard]] Term zeros(const Shape& shape) {
    const Term any(graph_, 0);
    if (shape.elements() == 0) return any.constant(on_host({}, shape));
    return shape.empty() ? any.number(0) : any.number(0).expanded(shape);
  }

  [[nodiscard]] TensorSpec saved_spec(const Node& node) const {
    const ElementType type = graph_.inputs().front().spec.type;
    return node.is<Merge>() ? row_major(arithmetic_for(type), node.shape)
                            : inner_spec_of(node, type, saves_channels_last_);
  }

  /// The computed values of the forward pass that the backward one reads, with names for them.
  [[nodiscard]] std::map<int, std::string> saved() const {
    const Nodes& nodes = nodes_of(graph_);
    const std::vector<std::vector<int>> readers = readers_in(nodes);
    std::map<int, std::string> names;
    for (int index = 0; index < forward_nodes_; ++index) {
      if (!nodes[index].sources.empty() && !readers[index].empty() &&
          readers[index].back() >= forward_nodes_) {
        names.emplace(index, text("saved ", names.size()));
      }
    }
    return names;
  }

  Graph graph_;
  std::map<std::string, int> inputs_;
  std::map<std::string, int> results_;
  Statistics statistics_;
  int forward_nodes_ = 0;
  bool saves_channels_last_;
};

/// A graph from a file may have folded its weights, so it is made again with them apart.
template <class Part>
Graph part_of_gradients(const Graph& graph, const GradientOptions& options, Part part,
                        bool will_split) {
  const GradientRequest request(graph, options);
  const Graph::Remake remake = GraphAccess::remake(graph);
  if (!remake) return (JointGraph(graph, request, will_split).*part)();
  const Graph::Remake again = [=](const std::map<std::string, Tensor>& replaced,
                                  std::vector<std::string> apart) -> Graph {
    std::ranges::copy(options.of, std::back_inserter(apart));
    return (JointGraph(remake(replaced, apart), request, will_split).*part)();
  };
  Graph result = again({}, {});
  result.set_remake(graph.weights(), again);
  return result;
}

}  // namespace
}  // namespace detail

Graph gradients(const Graph& graph, const GradientOptions& options) {
  return detail::part_of_gradients(graph, options, &detail::JointGraph::whole, false);
}

ForwardAndBackward split_gradients(const Graph& graph, const GradientOptions& options) {
  ForwardAndBackward both{
      detail::part_of_gradients(graph, options, &detail::JointGraph::forward, true),
      detail::part_of_gradients(graph, options, &detail::JointGraph::backward, true),
      {}};
  both.saved = both.forward.outputs();
  std::erase_if(both.saved, [&](const Graph::Port& port) {
    return std::ranges::count(options.keeps, port.name) > 0;
  });
  return both;
}

}  // namespace voxfuse
