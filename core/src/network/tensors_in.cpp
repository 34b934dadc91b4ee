#include "network/tensors_in.hpp"

#include <utility>

#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

Convolution visited(Convolution convolution, const TensorVisitor& visit) {
  std::visit(
      [&](auto& layer) {
        visit(layer.weight);
        if (layer.bias) visit(layer.bias);
      },
      convolution);
  return convolution;
}

Tensor visited(Tensor tensor, const TensorVisitor& visit) {
  if (tensor) visit(tensor);
  return tensor;
}

Step visited(Step step, const TensorVisitor& visit) {
  if (const auto* by = std::get_if<Tensor>(&step.by.value())) step.by = visited(*by, visit);
  for (Tensor* tensor :
       {&step.norm.weight, &step.norm.bias, &step.running_mean, &step.running_var}) {
    if (*tensor) visit(*tensor);
  }
  return step;
}

}  // namespace

void visit_tensors(Nodes& nodes, const TensorVisitor& visit) {
  for (Node& node : nodes) {
    if (node.is<Tensor>()) node.work = visited(node.get<Tensor>(), visit);
    if (node.is<Convolution>()) node.work = visited(node.get<Convolution>(), visit);
    if (node.is<Step>()) node.work = visited(node.get<Step>(), visit);
  }
}

std::multiset<std::string> weight_names_in(Nodes nodes) {
  std::multiset<std::string> names;
  visit_tensors(nodes, [&](const Tensor& tensor) { names.insert(TensorAccess::name_of(tensor)); });
  names.erase("");
  return names;
}

void visit_tensors(Partition& partition, const TensorVisitor& visit) {
  auto* const fused = std::get_if<Fused>(&partition.work);
  if (!fused) return;
  if (fused->convolution) fused->convolution = visited(*fused->convolution, visit);
  Tail tail;
  for (const Step& step : steps_of(fused->tail)) TailAccess::append(tail, visited(step, visit));
  fused->tail = std::move(tail);
  for (Step& step : fused->after_norm) step = visited(step, visit);
}

void visit_tensors(Partitioning& partitioning, const TensorVisitor& visit) {
  for (Partition& partition : partitioning.partitions) visit_tensors(partition, visit);
  for (Store& store : partitioning.stores) store.values = visited(store.values, visit);
}

}  // namespace voxfuse::detail
