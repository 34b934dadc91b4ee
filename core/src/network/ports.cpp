#include "network/ports.hpp"

#include <algorithm>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {
namespace {

template <class Named>
void check_names(const char* argument, std::span<const Named> given,
                 const std::vector<Graph::Port>& ports) {
  if (std::ranges::equal(given, ports, {}, &Named::name, &Graph::Port::name)) return;
  for (const Named& one : given) {
    if (std::ranges::count(ports, one.name(), &Graph::Port::name) == 0) {
      std::vector<std::string> names(ports.size());
      std::ranges::transform(ports, names.begin(), &Graph::Port::name);
      Subject{argument, one.name()}.refuse(text("is unknown; the network has ", joined(names)));
    }
    if (find_named(given, one.name()) != &one)
      Subject{argument, one.name()}.refuse("is given twice");
  }
  for (const Graph::Port& port : ports) {
    if (!find_named(given, port.name)) throw Error(argument, text('"', port.name, "\" is missing"));
  }
}

/// Of two tensors that overlap, one starts within the other. That is quick to rule out, also for
/// the hundreds of ports of a backward pass.
void check_apart(const Ports& ports) {
  const auto for_starts_within = [](const auto& one, const auto& others, const auto& body) {
    const Borrowed& tensor = borrow(one);
    const auto start = reinterpret_cast<std::uintptr_t>(tensor.data);
    const std::size_t bytes = span_bytes(tensor.spec);
    for (const auto& other : others) {
      if (reinterpret_cast<std::uintptr_t>(borrow(other).data) - start < bytes &&
          overlap(tensor, borrow(other)))
        body(other);
    }
  };
  const auto refuse = [](const NamedOutput& output, const char* kind, std::string_view other) {
    Subject{"outputs", output.name()}.refuse(text("overlaps the ", kind, " \"", other, '"'));
  };
  for (const NamedInput& input : ports.inputs) {
    for_starts_within(input, ports.outputs,
                      [&](const NamedOutput& output) { refuse(output, "input", input.name()); });
  }
  for (const NamedOutput& output : ports.outputs) {
    for_starts_within(output, ports.inputs,
                      [&](const NamedInput& input) { refuse(output, "input", input.name()); });
    for_starts_within(output, ports.outputs, [&](const NamedOutput& other) {
      if (&other != &output)
        refuse(*std::max(&output, &other), "output", std::min(&output, &other)->name());
    });
  }
}

}  // namespace

void check_ports(const Device& device, const NetworkSchedule& network, const Borrowed& workspace,
                 const Ports& ports) {
  check_names("inputs", ports.inputs, network.inputs);
  check_names("outputs", ports.outputs, network.outputs);
  for (const Graph::Port& port : network.inputs) {
    const Subject subject{"inputs", port.name, "network"};
    const Borrowed& tensor =
        borrow(*find_named(ports.inputs, port.name, &port - network.inputs.data()));
    subject.check_matches(tensor.spec, port.spec);
    subject.check_memory(device, tensor, workspace);
  }
  for (const Graph::Port& port : network.outputs) {
    const Subject subject{"outputs", port.name, "network"};
    const NamedOutput& given =
        *find_named(ports.outputs, port.name, &port - network.outputs.data());
    const Borrowed& tensor = borrow(given);
    if (holds_integers(given) && !port.holds_indices)
      subject.refuse("holds integers, which only the result of an argmax can");
    subject.check_kind(tensor.spec, holds_integers(given) ? tensor.spec.type : port.spec.type,
                       port.spec.shape);
    subject.check_memory(device, tensor, workspace);
    if (!tensor.writable) subject.refuse("is read-only");
    subject.check_apart_from_itself(tensor.spec);
    if (network.saved_outputs.contains(port.name) && !same_strides(tensor.spec, port.spec))
      subject.refuse(text("is a saved value, and must have the strides ", port.spec.strides));
  }
  check_apart(ports);
}

}  // namespace voxfuse::detail
