#include "network/ports.hpp"

#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {
namespace {

template <class Named>
[[noreturn]] void refuse_port(const Named& given, const std::string& reason) {
  throw Error(std::is_same_v<Named, NamedInput> ? "inputs" : "outputs",
              text('"', given.name(), "\" ", reason));
}

template <class Named>
void check_names(const char* argument, std::span<const Named> given,
                 const std::vector<Graph::Port>& ports) {
  for (const Named& one : given) {
    if (std::ranges::count(ports, one.name(), &Graph::Port::name) == 0) {
      std::vector<std::string> names(ports.size());
      std::ranges::transform(ports, names.begin(), &Graph::Port::name);
      refuse_port(one, text("is unknown; the network has ", joined(names)));
    }
    if (find_named(given, one.name()) != &one) refuse_port(one, "is given twice");
  }
  for (const Graph::Port& port : ports) {
    if (!find_named(given, port.name)) throw Error(argument, text('"', port.name, "\" is missing"));
  }
}

template <class Named>
void check_tensor(const Device& device, const Named& given, const TensorSpec& needed, bool has_type,
                  const Borrowed& workspace) {
  const Borrowed& tensor = borrow(given);
  if (tensor.spec.shape != needed.shape) {
    refuse_port(given, text("has shape ", tensor.spec.shape, "; the network needs ", needed.shape));
  }
  if (has_type && tensor.spec.type != needed.type) {
    refuse_port(given, text("holds ", to_string(tensor.spec.type), "; the network is for ",
                            to_string(needed.type)));
  }
  if (!tensor.data && needed.shape.elements() > 0) refuse_port(given, "has no memory");
  if (!device.reaches(tensor.memory)) {
    refuse_port(given, text("is in memory that ", device.name(), " cannot access"));
  }
  if (workspace.data && overlap(tensor, workspace)) refuse_port(given, "overlaps the workspace");
}

void check_apart(const NamedOutput& given, const Ports& ports) {
  const Borrowed& tensor = borrow(given);
  if (overlaps_itself(tensor.spec)) {
    refuse_port(given, text("has shape ", tensor.spec.shape, " and strides ", tensor.spec.strides,
                            ", so its elements overlap"));
  }
  for (const NamedInput& input : ports.inputs) {
    if (overlap(tensor, borrow(input)))
      refuse_port(given, text("overlaps the input \"", input.name(), '"'));
  }
  for (const NamedOutput* other = ports.outputs.data(); other != &given; ++other) {
    if (overlap(tensor, borrow(*other)))
      refuse_port(given, text("overlaps the output \"", other->name(), '"'));
  }
}

}  // namespace

void check_ports(const Device& device, const NetworkSchedule& network, const Borrowed& workspace,
                 const Ports& ports) {
  check_names("inputs", ports.inputs, network.inputs);
  check_names("outputs", ports.outputs, network.outputs);
  for (const Graph::Port& port : network.inputs) {
    const NamedInput& given = *find_named(ports.inputs, port.name);
    check_tensor(device, given, port.spec, true, workspace);
    if (!same_strides(borrow(given).spec, port.spec)) {
      refuse_port(given, text("has strides ", borrow(given).spec.strides, "; the network is for ",
                              port.spec.strides));
    }
  }
  for (const Graph::Port& port : network.outputs) {
    const NamedOutput& given = *find_named(ports.outputs, port.name);
    if (holds_integers(given) && !port.holds_indices) {
      refuse_port(given, "holds integers, which only the result of an argmax can");
    }
    check_tensor(device, given, port.spec, !holds_integers(given), workspace);
    if (!borrow(given).writable) refuse_port(given, "is read-only");
    check_apart(given, ports);
  }
}

}  // namespace voxfuse::detail
