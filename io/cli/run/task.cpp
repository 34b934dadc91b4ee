#include "run/task.hpp"

#include "boxes/ports.hpp"
#include "cases/case_graph.hpp"
#include "common/memory.hpp"
#include "files.hpp"
#include "onnx/translate.hpp"

namespace voxfuse::cli {
namespace {

using io::detail::BoxInput;
using io::detail::Dataset;
using io::detail::Datasets;

/// A smaller operand is cheaper to hold than to read again for each block.
constexpr double most_held_elements = 1 << 16;

Task empty_task(ElementType type) { return {type, io::detail::encoding_of(type)}; }

template <class T>
Tensor load_on_host(const Dataset& dataset, Task& task, std::ostream& warnings) {
  io::detail::check_fits_in_memory(dataset.name(), dataset.shape(), sizeof(T));
  const auto values = std::make_shared<std::vector<T>>(dataset.shape().elements());
  warn_of_missing(dataset, dataset.read(values->data()), warnings);
  task.weight_bytes += io::detail::bytes_of(dataset.shape(), sizeof(T));
  const ElementType type = std::is_same_v<T, double> ? ElementType::float64 : ElementType::float32;
  return {values->data(), row_major(type, dataset.shape()), MemoryKind::host, values};
}

void set_graph(Task& task, Graph graph,
               const std::function<const Dataset&(const std::string& input)>& dataset_of) {
  for (const Graph::Port& port : graph.inputs()) {
    task.inputs[port.name] =
        std::make_unique<BoxInput>(dataset_of(port.name), port.spec.shape, task.encoding);
  }
  task.outputs = io::detail::datasets_for(graph.outputs());
  task.graph = std::move(graph);
}

}  // namespace

Task case_task(const io::detail::CaseSpec& spec, const Dataset& input, const Shape& input_shape,
               const Datasets& parameters, ElementType type, std::ostream& warnings) {
  if (input_shape.size() != 4 && input_shape.size() != 5) {
    throw Error("input", "has shape " + to_string(input_shape) +
                             "; it must be (n, c, d, h, w) or (c, d, h, w)");
  }
  Task task = empty_task(type);
  std::map<std::string, Tensor> constants;
  std::map<std::string, Shape> variables;
  for (const auto& [name, dataset] : parameters) {
    if (io::detail::bytes_of(dataset.shape(), 1) > most_held_elements &&
        io::detail::may_be_graph_input(spec, name)) {
      variables[name] = dataset.shape();
    } else if (type == ElementType::float64) {
      constants[name] = load_on_host<double>(dataset, task, warnings);
    } else {
      constants[name] = load_on_host<float>(dataset, task, warnings);
    }
  }
  io::detail::CaseGraph made =
      io::detail::make_case_graph(spec, {.type = type, .shape = input_shape}, constants, variables);
  set_graph(task, std::move(made.graph), [&](const std::string& port) -> const Dataset& {
    return port == "input" ? input : parameters.at(made.tensors.at(port));
  });

  // A graph has no unbatched form.
  io::detail::OutputDataset& output = task.outputs.front();
  if (output.shape.size() > output_axes(spec, input_shape).size()) {
    output.stored_shape = {};
    std::copy(output.shape.begin() + 1, output.shape.end(),
              std::back_inserter(output.stored_shape));
  }
  return task;
}

void expect(Task& task, const Dataset& expected) {
  const io::detail::OutputDataset& output = task.outputs.front();
  if (expected.shape() != output.stored_shape) return;
  task.expected = std::make_unique<BoxInput>(expected, output.shape,
                                             io::detail::encoding_of(ElementType::float64));
}

Task model_task(const Model& model, const Datasets& inputs, const Shapes& shapes,
                ElementType type) {
  Task task = empty_task(type);
  std::map<std::string, TensorSpec> specs;
  for (const auto& [name, shape] : shapes) specs[name] = row_major(type, shape);
  set_graph(task, io::detail::onnx::translate(model, specs),
            [&](const std::string& port) -> const Dataset& { return inputs.at(port); });
  // The model has them, and the graph a copy.
  task.weight_bytes = 2.0 * sizeof(float) * static_cast<double>(model.stored_elements);
  return task;
}

}  // namespace voxfuse::cli
