#include "network/named_weights.hpp"

#include <algorithm>
#include <cstring>
#include <utility>
#include <voxfuse/detail/boxes.hpp>
#include <voxfuse/detail/element_types.hpp>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "network/rewrites.hpp"
#include "network/tensors_in.hpp"
#include "plan/arguments.hpp"
#include "plan/constants.hpp"
#include "plan/copies.hpp"
#include "tensor/layout.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// Returns whether the tensor has one of these names.
bool put_in(const std::map<std::string, Tensor>& values, Tensor& tensor) {
  const std::string name = TensorAccess::name_of(tensor);
  const auto found = values.find(name);
  if (found == values.end()) return false;
  tensor = TensorAccess::named(found->second.reshaped(tensor.shape()), name);
  return true;
}

}  // namespace

Tensor NamedWeights::host_copy(const std::string& name, const Tensor& tensor) const {
  const auto holding = [&](auto values, ElementType type) {
    const auto owner = std::make_shared<decltype(values)>(std::move(values));
    const auto bytes = std::as_writable_bytes(std::span(*owner));
    const std::shared_ptr<std::byte> memory = pool_.intern(
        device_, {owner, bytes.data()}, bytes.size(), MemoryKind::host, "host " + name);
    return Tensor(memory.get(), row_major(type, tensor.shape()), MemoryKind::host, memory);
  };
  std::vector<double> values = values_of(device_, tensor);
  if (tensor.type() == ElementType::float64) return holding(std::move(values), tensor.type());
  return holding(std::vector<float>(values.begin(), values.end()), ElementType::float32);
}

Graph::Remake NamedWeights::remake_by_substitution(Graph graph) const {
  visit_tensors(GraphAccess::nodes(graph), [&](Tensor& tensor) {
    const std::string name = TensorAccess::name_of(tensor);
    tensor = TensorAccess::named(host_copy(name, tensor), name);
  });
  return [graph](const std::map<std::string, Tensor>& values, const auto& /*apart*/) {
    Graph result = graph;
    visit_tensors(GraphAccess::nodes(result), [&](Tensor& tensor) { put_in(values, tensor); });
    return result;
  };
}

NamedWeights::NamedWeights(const Device& device, const Graph& graph, WeightPool& pool, bool borrows)
    : device_(device),
      pool_(pool),
      borrows_(borrows),
      ports_(graph.weights()),
      remake_(GraphAccess::remake(graph)) {
  const auto lock = pool.lock();
  if (!remake_ && !ports_.empty()) remake_ = remake_by_substitution(graph);
}

Graph NamedWeights::own(const Graph& graph) const {
  return ports_.empty() || GraphAccess::remake(graph) ? graph : remake_({}, {});
}

NamedWeights::Given NamedWeights::checked(std::span<const NamedInput> values) const {
  Given all;
  for (const NamedInput& given : values) {
    const Subject subject{"weights", given.name(), "network"};
    const auto port = std::ranges::find(ports_, given.name(), &Graph::Port::name);
    if (port == ports_.end()) {
      std::vector<std::string> names(ports_.size());
      std::ranges::transform(ports_, names.begin(), &Graph::Port::name);
      subject.refuse(
          text("is unknown; the network has ", names.empty() ? "none by name" : joined(names)));
    }
    if (all.contains(port->name)) subject.refuse("is given twice");
    if (!parts_of(given).empty()) subject.refuse("is Channels; it must be one View");
    const Borrowed& tensor = borrow(given);
    const TensorSpec spec = with_unit_axes_of(tensor.spec, port->spec.shape);
    subject.check_kind(spec, spec.type, port->spec.shape);
    all.emplace(port->name, Tensor(tensor.data, spec, tensor.memory));
  }
  for (const std::string& name : borrowed_) {
    if (!all.empty() && !all.contains(name))
      throw Error(
          "weights",
          text('"', name, "\" is missing, and with `borrows_weights` the network has no copy"));
  }
  return all;
}

void NamedWeights::follow(Nodes nodes, Partitioning partitioning) {
  const std::multiset<std::string> used = weight_names_in(std::move(nodes));
  std::multimap<std::string, TensorSpec> found;
  partitioning_ = std::move(partitioning);
  visit_tensors(partitioning_, [&](const Tensor& tensor) {
    found.emplace(TensorAccess::name_of(tensor), tensor.spec());
  });
  in_partitions_.clear();
  for (const Graph::Port& port : ports_) {
    const auto is_whole = [&](const auto& entry) {
      const TensorSpec& spec = entry.second;
      return spec.shape.elements() == port.spec.shape.elements() && is_row_major(spec);
    };
    const auto [first, end] = found.equal_range(port.name);
    if (used.contains(port.name) && !partitioning_.merged_weights.contains(port.name) &&
        std::all_of(first, end, is_whole))
      in_partitions_.insert(port.name);
  }
}

bool NamedWeights::reach_partitions(const Given& given) const {
  return std::ranges::all_of(
      given, [&](const auto& entry) { return in_partitions_.contains(entry.first); });
}

/// What engines pack stays on the device. The rest is folded on the host.
void NamedWeights::keep(const std::string& name, const Tensor& tensor, bool has_siblings) {
  const TensorSpec plain = row_major(ElementType::float32, tensor.shape());
  const Borrowed& source = borrow(tensor);
  const MemoryKind own = device_.own_memory();
  const bool was_borrowed = borrowed_.erase(name) > 0;
  if (tensor.type() == ElementType::float64 || plain.shape.size() < 2 || !device_.has(source)) {
    replaced_[name] = host_copy(name, tensor);
    return;
  }
  if (borrows_ && tensor.type() == plain.type && is_row_major(source.spec)) {
    replaced_[name] = tensor;
    borrowed_.insert(name);
    return;
  }
  const std::size_t bytes = static_cast<std::size_t>(plain.shape.elements()) * sizeof(float);
  if (!has_siblings && !was_borrowed && replaced_.contains(name) &&
      borrow(replaced_[name]).memory == own && replaced_[name].type() == plain.type) {
    return enqueue_as_floats(
        device_, source, static_cast<std::byte*>(const_cast<void*>(borrow(replaced_[name]).data)));
  }
  std::shared_ptr<std::byte> memory = allocate(device_, "weights", bytes);
  enqueue_as_floats(device_, source, memory.get());
  memory = pool_.intern(device_, memory, bytes, own, "device " + name);
  replaced_[name] = Tensor(memory.get(), plain, own, memory);
}

std::vector<bool> NamedWeights::substitute(const Given& given, bool has_siblings) {
  Given kept;
  for (const auto& [name, tensor] : given) {
    keep(name, tensor, has_siblings);
    kept[name] = replaced_[name];
  }
  std::vector<bool> changed;
  for (Partition& partition : partitioning_.partitions) {
    bool has_any = false;
    visit_tensors(partition, [&](Tensor& tensor) { has_any = put_in(kept, tensor) || has_any; });
    changed.push_back(has_any);
  }
  for (Store& store : partitioning_.stores) put_in(kept, store.values);
  return changed;
}

void NamedWeights::remake(const Given& given, const std::function<void(const Graph&)>& take) {
  std::map<std::string, Tensor> replaced;
  for (const auto& [name, tensor] : given) replaced[name] = host_copy(name, tensor);
  for (const auto& [name, tensor] : replaced_) {
    if (!given.contains(name))
      replaced[name] = borrow(tensor).is_on_host() ? tensor : host_copy(name, tensor);
  }
  take(remake_(replaced, {}));
  replaced_ = std::move(replaced);
  borrowed_.clear();
}

void NamedWeights::check_outputs(const Graph& graph, const std::vector<Graph::Port>& outputs) {
  const auto shape_of = [](const Graph::Port& port) { return port.spec.shape; };
  if (!std::ranges::equal(graph.outputs(), outputs, {}, shape_of, shape_of))
    throw Error("weights", "would change the shape of an output");
}

std::string structure_of(const Nodes& nodes) {
  std::string all;
  for (const Node& node : nodes) {
    all += outline_of(node);
    if (const auto* step = node.as<Step>()) all += signature_of(*step);
    if (const auto* layer = node.as<Convolution>())
      all += text(bias_of(*layer) ? "with a bias" : "",
                  repeats_of(nodes, node.sources[0]) ? " of repeats" : "");
  }
  return all;
}

}  // namespace voxfuse::detail
