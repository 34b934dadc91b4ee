#include "network/named_weights.hpp"

#include <algorithm>
#include <cstring>
#include <utility>
#include <voxfuse/detail/boxes.hpp>
#include <voxfuse/detail/element_types.hpp>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "plan/arguments.hpp"
#include "plan/constants.hpp"
#include "tensor/layout.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// The nodes with `change(tensor)` for each of their tensors.
template <class Change>
void change_tensors(Nodes& nodes, const Change& change) {
  const auto visit = [&](Tensor& tensor) {
    if (tensor) tensor = change(tensor);
  };
  for (Node& node : nodes) {
    if (const auto* constant = node.as<Tensor>()) {
      node.work = change(*constant);
    } else if (node.is<Convolution>()) {
      Convolution convolution = node.get<Convolution>();
      std::visit([&](auto& layer) { visit(layer.weight), visit(layer.bias); }, convolution);
      node.work = std::move(convolution);
    } else if (node.is<Step>()) {
      Step step = node.get<Step>();
      if (const auto* by = std::get_if<Tensor>(&step.by.value())) step.by = change(*by);
      for (Tensor* tensor :
           {&step.norm.weight, &step.norm.bias, &step.running_mean, &step.running_var})
        visit(*tensor);
      node.work = std::move(step);
    }
  }
}

/// Row-major, in float unless it is in double.
Tensor host_copy(const Device& device, const Tensor& tensor) {
  const auto holding = [&](auto values, ElementType type) {
    const auto owner = std::make_shared<decltype(values)>(std::move(values));
    return Tensor(owner->data(), row_major(type, tensor.shape()), MemoryKind::host, owner);
  };
  std::vector<double> values = values_of(device, tensor);
  if (tensor.type() == ElementType::float64) return holding(std::move(values), tensor.type());
  return holding(std::vector<float>(values.begin(), values.end()), ElementType::float32);
}

/// For a graph whose nodes have the named tensors themselves, at most in other shapes.
Graph::Remake remake_by_substitution(const Device& device, Graph graph) {
  change_tensors(GraphAccess::nodes(graph), [&](const Tensor& tensor) {
    return TensorAccess::named(host_copy(device, tensor), TensorAccess::name_of(tensor));
  });
  return [graph](const std::map<std::string, Tensor>& values) {
    Graph result = graph;
    change_tensors(GraphAccess::nodes(result), [&](const Tensor& tensor) {
      const auto found = values.find(TensorAccess::name_of(tensor));
      return found == values.end() ? tensor : found->second.reshaped(tensor.shape());
    });
    return result;
  };
}

}  // namespace

NamedWeights::NamedWeights(const Device& device, const Graph& graph)
    : device_(device), ports_(graph.weights()), remake_(GraphAccess::remake(graph)) {
  if (!remake_ && !ports_.empty()) remake_ = remake_by_substitution(device, graph);
}

void NamedWeights::replace(std::span<const NamedInput> values,
                           const std::function<void(const Graph&)>& take) {
  std::map<std::string, Tensor> replaced = replaced_;
  for (const NamedInput& given : values) {
    const Subject subject{"weights", given.name(), "network"};
    const auto port = std::ranges::find(ports_, given.name(), &Graph::Port::name);
    if (port == ports_.end()) {
      std::vector<std::string> names(ports_.size());
      std::ranges::transform(ports_, names.begin(), &Graph::Port::name);
      subject.refuse(
          text("is unknown; the network has ", names.empty() ? "none by name" : joined(names)));
    }
    if (find_named(values, given.name()) != &given) subject.refuse("is given twice");
    if (!parts_of(given).empty()) subject.refuse("is Channels; it must be one View");
    const Borrowed& tensor = borrow(given);
    const TensorSpec spec = with_unit_axes_of(tensor.spec, port->spec.shape);
    subject.check_kind(spec, spec.type, port->spec.shape);
    replaced[port->name] = host_copy(device_, Tensor(tensor.data, spec, tensor.memory));
  }
  if (values.empty()) return;
  take(remake_(replaced));
  replaced_ = std::move(replaced);
}

std::string structure_of(const Nodes& nodes) {
  std::string all;
  for (const Node& node : nodes) {
    all += outline_of(node);
    if (const auto* step = node.as<Step>()) all += signature_of(*step);
    if (const auto* layer = node.as<Convolution>()) all += bias_of(*layer) ? "with a bias" : "";
  }
  return all;
}

}  // namespace voxfuse::detail
