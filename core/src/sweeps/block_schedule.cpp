#include "sweeps/block_schedule.hpp"

#include <utility>

#include "common/text.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {

ElementType inner_type_in_blocks(ElementType type, Math math) {
  if (math == Math::fp16 || math == Math::bf16) return inner_type(type, math);
  return arithmetic_for(type);
}

NetworkSchedule schedule_block(const std::shared_ptr<const Device>& device, const Crop& crop,
                               ElementType type, const std::vector<TensorSpec>& reads,
                               const std::vector<TensorSpec>& writes,
                               const NetworkOptions& options) {
  Nodes nodes;
  std::vector<Graph::Port> inputs;
  std::vector<int> values;
  for (const TensorSpec& spec : reads) {
    inputs.push_back({text("read ", inputs.size()), spec});
    values.push_back(add_node(nodes, InputPort{inputs.back()}, {}, spec.shape));
  }
  NetworkOptions of_block = options;
  of_block.outputs.clear();
  of_block.slab_bytes = SIZE_MAX;  // a block is small enough already

  std::vector<Graph::Port> outputs;
  for (const int result : crop.add_to(nodes, values)) {
    const Graph::Port port{text("write ", outputs.size()), writes[outputs.size()]};
    add_node(nodes, OutputPort{port}, {result}, port.spec.shape);
    outputs.push_back(port);
    of_block.outputs[port.name] = port.spec;
  }
  return schedule_nodes(device, nodes, std::move(inputs), std::move(outputs), type,
                        inner_type_in_blocks(type, options.math), of_block);
}

}  // namespace voxfuse::detail
