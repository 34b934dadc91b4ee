// Models from a file or from ONNX nodes in memory, their graphs, and their networks.
#include <nanobind/stl/filesystem.h>

#include <voxfuse/detail/network_base.hpp>
#include <voxfuse/gradients.hpp>

#include "bindings.hpp"
#include "onnx/demands.hpp"
#include "onnx/input_axes.hpp"
#include "onnx/model/check.hpp"
#include "onnx/translate.hpp"

namespace voxfuse::python {
namespace {

namespace onnx = io::detail::onnx;
using io::detail::Names;

/// Its operators have all that PyTorch's need.
constexpr std::int64_t opset_of_nodes = 23;

using Given =
    std::variant<std::int64_t, double, Numbers, std::vector<double>, const Array*, std::string>;

onnx::Constant constant_of(const Given& given) {
  if (const auto* whole = std::get_if<std::int64_t>(&given))
    return onnx::Constant::list({*whole}).reshaped({});
  if (const auto* real = std::get_if<double>(&given)) return onnx::Constant::number(*real);
  if (const auto* wholes = std::get_if<Numbers>(&given)) return onnx::Constant::list(*wholes);
  if (const auto* array = std::get_if<const Array*>(&given))
    return onnx::Constant::of((*array)->tensor);
  const auto& reals = std::get<std::vector<double>>(given);
  return onnx::Constant::of(
      Tensor(reals.data(), row_major(ElementType::float64, {std::ssize(reals)}), MemoryKind::host));
}

using GivenValues = std::map<std::string, Given>;
/// Its name, its operator, its inputs, its output and its attributes.
using GivenNode = std::tuple<std::string, std::string, Names, std::string, GivenValues>;

onnx::Model model_of(const std::vector<std::pair<std::string, Numbers>>& inputs,
                     const GivenValues& constants, const std::vector<GivenNode>& nodes,
                     const Names& outputs) {
  onnx::Model model;
  model.file = "network";
  model.opset = opset_of_nodes;
  for (const auto& [name, shape] : inputs) {
    std::vector<onnx::Extent> extents;
    for (const std::int64_t extent : shape) extents.push_back({extent, ""});
    model.inputs.push_back({name, onnx::Kind::float32, extents});
  }
  for (const auto& [name, given] : constants) {
    const onnx::Constant constant = constant_of(given);
    model.stored_elements += constant.size();
    model.body.initializers.emplace(name, constant);
  }
  for (const auto& [name, op, reads, output, attributes] : nodes) {
    onnx::Node& node = model.body.nodes.emplace_back(onnx::Node{name, op, reads, {output}, {}});
    for (const auto& [key, given] : attributes) {
      const auto* text = std::get_if<std::string>(&given);
      node.attributes[key] = text != nullptr ? onnx::Attribute(*text) : constant_of(given);
    }
  }
  model.body.outputs = outputs;
  onnx::prune(model.body);
  try {
    onnx::check(model);
  } catch (const std::runtime_error& error) {
    throw Error(model.file, error.what());
  }
  return model;
}

std::map<std::string, std::string> integer_outputs(const onnx::Model& model) {
  std::map<std::string, std::string> types;
  for (const auto& [name, kind] : model.integer_outputs) types[name] = onnx::name_of(kind);
  return types;
}

std::vector<std::optional<std::int64_t>> declared_shape(const onnx::Model& model) {
  std::vector<std::optional<std::int64_t>> shape;
  for (const onnx::Extent& extent :
       model.inputs.at(0).extents.value_or(std::vector<onnx::Extent>(5)))
    shape.push_back(extent.fixed);
  return shape;
}

Graph graph_for(onnx::Model model, const Place& place,
                const std::map<std::string, TensorSpec>& inputs,
                const std::map<std::string, std::pair<double, double>>& ranges) {
  Graph graph;
  run(place, [&] {
    for (const auto& [name, range] : ranges)
      onnx::set_range(model, name, {range.first, range.second});
    graph = onnx::translate(model, onnx::fitted(model, inputs));
  });
  return graph;
}

class PlacedNetwork : public detail::NetworkBase {
 public:
  PlacedNetwork(const Place& place, const Graph& graph, const NetworkOptions& options)
      : NetworkBase(place.device(), graph, options), place_(place) {}

  /// In the order of the ports.
  void execute_on(const Arrays& sources, const Arrays& targets, const Array* workspace) {
    std::vector<NamedInput> named_inputs;
    for (const Graph::Port& port : inputs()) {
      named_inputs.emplace_back(port.name, sources.at(named_inputs.size())->on(place_));
    }
    std::vector<NamedOutput> named_outputs;
    for (const Graph::Port& port : outputs()) {
      const Array& target = *targets.at(named_outputs.size());
      named_outputs.emplace_back(port.name, target.fresh_on(place_), target.holds_indices);
    }
    if (workspace != nullptr) set_workspace(workspace_in(*workspace, place_));
    run(place_, [&] { execute(named_inputs, named_outputs); });
  }

  void set_weights_to(const std::map<std::string, const Array*>& arrays) {
    std::vector<NamedInput> named;
    for (const Graph::Port& port : weights()) {
      if (arrays.contains(port.name)) named.emplace_back(port.name, arrays.at(port.name)->tensor);
    }
    run(place_, [&] { set_weights(named); });
  }

 private:
  Place place_;
};

}  // namespace

void bind_models(nb::module_& module) {
  using nb::arg;
  const nb::call_guard<nb::gil_scoped_release> without_gil;
  nb::class_<onnx::Model>(module, "Model")
      .def_static("read", &onnx::read_model, without_gil)
      .def_static("of_nodes", model_of, without_gil)
      .def_prop_ro("input_names", &onnx::input_names)
      .def_prop_ro("exact_inputs", &onnx::exact_inputs)
      .def_prop_ro("output_names", [](const onnx::Model& model) { return model.body.outputs; })
      .def_prop_ro("integer_outputs", integer_outputs)
      .def_prop_ro("declared_shape", declared_shape)
      .def("graph", graph_for);
  module.def("split_gradients", [](const Place& place, const Graph& graph, const Names& of,
                                   const std::map<std::string, TensorSpec>& from,
                                   const Names& keeps, bool channels_last) {
    ForwardAndBackward both;
    run(place, [&] { both = split_gradients(graph, {of, from, keeps, channels_last, true}); });
    return std::tuple(both.forward, both.backward, both.saved);
  });
  nb::class_<PlacedNetwork>(module, "Network")
      .def(
          "__init__",
          [](PlacedNetwork* self, const Place& place, const Graph& graph, std::string_view math,
             const std::map<std::string, TensorSpec>& outputs, bool is_trained) {
            const NetworkOptions options{.math = math_named(math),
                                         .outputs = outputs,
                                         .defers_workspace = true,
                                         .is_trained = is_trained,
                                         .borrows_weights = is_trained};
            run(place, [&] { new (self) PlacedNetwork(place, graph, options); });
          },
          arg(), arg(), arg(), arg(), arg("is_trained") = false, nb::keep_alive<1, 2>())
      .def("execute", &PlacedNetwork::execute_on, arg(), arg(), arg().none())
      .def("set_weights", &PlacedNetwork::set_weights_to)
      .def("describe", [](const PlacedNetwork& network) { return network.describe(); })
      .def_prop_ro("workspace_bytes",
                   [](const PlacedNetwork& network) { return network.workspace_bytes(); })
      .def_prop_ro("constant_bytes",
                   [](const PlacedNetwork& network) { return network.constant_bytes(); });
}

}  // namespace voxfuse::python
