#include "network/conversion.hpp"

#include <algorithm>
#include <utility>
#include <voxfuse/detail/boxes.hpp>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "network/move_tiling.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {

std::optional<ElementType> converted_type(const std::vector<Graph::Port>& inputs,
                                          std::optional<ElementType> arithmetic, bool converts) {
  if (arithmetic && size_of(*arithmetic) < sizeof(float)) {
    throw Error("arithmetic", text("is ", to_string(*arithmetic),
                                   "; it must be float32 or float64, and `math` does the rest"));
  }
  if (inputs.empty()) return std::nullopt;
  const auto holds = [](ElementType type) {
    return [type](const Graph::Port& port) { return port.spec.type == type; };
  };
  const ElementType first = inputs.front().spec.type;
  const bool are_alike = std::ranges::all_of(inputs, holds(first));
  const bool has_doubles = std::ranges::any_of(inputs, holds(ElementType::float64));
  if (arithmetic ? arithmetic == ElementType::float64 : has_doubles) {
    if (!converts && are_alike && has_doubles) return std::nullopt;
    return ElementType::float64;
  }
  if (!are_alike || has_doubles || (arithmetic && arithmetic != first)) return ElementType::float32;
  return converts ? std::optional(first) : std::nullopt;
}

Graph with_input_type(const Graph& graph, ElementType type) {
  Graph result = graph;
  for (Node& node : GraphAccess::nodes(result)) {
    const auto* input = node.as<InputPort>();
    if (!input) continue;
    InputPort other = *input;
    TensorSpec& spec = other.port.spec;
    spec = contiguous_like(spec.strides, input->is_wide ? arithmetic_for(type) : type, spec.shape);
    node.work = other;
  }
  return result;
}

Conversion::Conversion(const Device& device, std::vector<Graph::Port> inputs,
                       std::vector<Graph::Port> outputs, bool converts)
    : device_(device),
      input_ports_(std::move(inputs)),
      output_ports_(std::move(outputs)),
      converts_(converts) {
  constexpr std::size_t alignment = 256;
  inputs_.reserve(input_ports_.size());
  outputs_.reserve(output_ports_.size());
  if (!converts) return;
  for (auto [ports, copies] :
       {std::pair(&input_ports_, &input_copies_), std::pair(&output_ports_, &output_copies_)}) {
    std::size_t most_parts = 0;
    for (const Graph::Port& port : *ports) {
      offsets_.push_back(bytes_);
      bytes_ += round_up(span_bytes(port.spec), alignment);
      constexpr std::int64_t usual_channels = 64;  // more only make the first call allocate
      const Shape& shape = port.spec.shape;
      most_parts += shape.size() > 1 ? std::clamp<std::int64_t>(shape[1], 1, usual_channels) : 1;
    }
    copies->reserve(most_parts);
  }
}

template <class Named>
Borrowed Conversion::bound(const Named& given, std::byte* buffers,
                           const Borrowed& workspace) const {
  constexpr bool is_input = std::is_same_v<Named, NamedInput>;
  const std::vector<Graph::Port>& ports = is_input ? input_ports_ : output_ports_;
  const std::size_t likely = is_input ? inputs_.size() : outputs_.size();
  const auto port = likely < ports.size() && ports[likely].name == given.name()
                        ? ports.begin() + static_cast<std::ptrdiff_t>(likely)
                        : std::ranges::find(ports, given.name(), &Graph::Port::name);
  Borrowed tensor = borrow(given);
  if (port == ports.end()) return tensor;
  const Subject subject{is_input ? "inputs" : "outputs", given.name(), "network"};
  const std::span<const Tensor> parts = parts_of(given);
  if (!converts_ && !parts.empty()) subject.refuse("is Channels, which need the option `converts`");
  const Shape& shape = port->spec.shape;
  if (parts.empty() || (shape.size() > 1 && shape[1] == tensor.spec.shape[1]))
    tensor.spec = with_unit_axes_of(tensor.spec, shape);
  if (!converts_) return tensor;

  subject.check_kind(tensor.spec, tensor.spec.type, shape);
  bool is_as_planned = parts.empty() && tensor.spec.type == port->spec.type;
  if constexpr (is_input) {
    is_as_planned = is_as_planned && same_strides(tensor.spec, port->spec);
  } else {
    is_as_planned = is_as_planned || holds_integers(given);
  }
  if (is_as_planned) {
    subject.check_memory(device_, tensor, workspace);
    return tensor;
  }
  const std::size_t index = (is_input ? 0 : input_ports_.size()) + (port - ports.begin());
  const Borrowed buffer{port->spec, buffers + offsets_[index], device_.own_memory(), true};
  Borrowed share = buffer;
  const auto add_copy = [&](const Borrowed& part) {
    subject.check_memory(device_, part, workspace);
    share.spec.shape = part.spec.shape;
    if constexpr (is_input) {
      input_copies_.push_back({part, share});
    } else {
      if (!part.writable) subject.refuse("is read-only");
      if (port->holds_indices && part.spec.type != port->spec.type &&
          size_of(part.spec.type) <= size_of(port->spec.type)) {
        subject.refuse(text("holds ", to_string(part.spec.type),
                            ", which could round the indices; ", "give integers or ",
                            to_string(port->spec.type)));
      }
      subject.check_apart_from_itself(part.spec);
      output_copies_.push_back({share, part});
    }
  };
  if (parts.empty()) add_copy(tensor);
  for (const Tensor& part : parts) {
    Shape of_part = shape;
    of_part[1] = part.shape()[1];
    Borrowed seen = borrow(part);
    seen.spec = with_unit_axes_of(seen.spec, of_part);
    add_copy(seen);
    share.data = static_cast<const std::byte*>(share.data) +
                 part.shape()[1] * share.spec.strides[1] * size_of(share.spec.type);
  }
  return buffer;
}

Ports Conversion::bind(const Ports& given, std::byte* buffers, const Borrowed& workspace) const {
  inputs_.clear();
  outputs_.clear();
  input_copies_.clear();
  output_copies_.clear();
  for (const NamedInput& input : given.inputs)
    inputs_.emplace_back(input.name(), bound(input, buffers, workspace));
  for (const NamedOutput& output : given.outputs)
    outputs_.emplace_back(output.name(), bound(output, buffers, workspace), holds_integers(output));
  check_outputs_apart();
  return {inputs_, outputs_};
}

void Conversion::check_outputs_apart() const {
  for (const Copy& one : output_copies_) {
    const auto meets = [&](const Borrowed& other) { return overlap(one.target, other); };
    if (std::any_of(std::as_const(output_copies_).data(), &one,
                    [&](const Copy& earlier) { return meets(earlier.target); }) ||
        std::ranges::any_of(outputs_,
                            [&](const NamedOutput& output) { return meets(borrow(output)); })) {
      throw Error("outputs", "has two tensors or channels that overlap");
    }
  }
}

void Conversion::copy(const std::vector<Copy>& copies) const {
  for (const auto& [source, target] : copies) launch_copy(device_, source, target);
}

}  // namespace voxfuse::detail
