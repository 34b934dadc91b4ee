#include "distributed/rank_runner.hpp"

#include <algorithm>
#include <utility>
#include <voxfuse/detail/boxes.hpp>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "plan/allocation.hpp"
#include "plan/constants.hpp"
#include "tensor/layout.hpp"
#include "tensor/lifetimes.hpp"

namespace voxfuse::detail {
namespace {

Workspace workspace_at(const Borrowed& tensor) {
  const auto bytes = static_cast<std::size_t>(tensor.spec.shape.elements()) * sizeof(float);
  return {const_cast<void*>(tensor.data), bytes, tensor.memory};
}

/// Row-major. The constant repeats where the box passes its ends.
std::vector<double> box_of_constant(const Device& device, const Node& constant, const Box& box) {
  const std::vector<double> whole = values_of(device, constant.get<Tensor>());
  std::vector<double> values(box.extents.elements());
  for (std::int64_t position = 0; position < std::ssize(values); ++position) {
    std::int64_t source = 0;
    std::int64_t stride = 1;
    std::int64_t rest = position;
    for (std::size_t axis = box.start.size(); axis-- > 0; rest /= box.extents[axis]) {
      const std::int64_t period = constant.shape[axis];
      source += wrapped_position(box.start[axis] + rest % box.extents[axis], period) * stride;
      stride *= period;
    }
    values[position] = whole[source];
  }
  return values;
}

/// Those that `check_ports` is to see: all but the empty ones that are meant to be empty.
template <class Named>
std::vector<Named> with_a_part(const char* argument, std::span<const Named> given,
                               const std::vector<Graph::Port>& all,
                               const std::vector<Graph::Port>& local) {
  std::vector<Named> kept;
  for (const Named& one : given) {
    const Shape& shape = borrow(one).spec.shape;
    if (std::ranges::count(local, one.name(), &Graph::Port::name) > 0) {
      kept.push_back(one);
    } else if (std::ranges::count(all, one.name(), &Graph::Port::name) == 0) {
      throw Error(argument, text('"', one.name(), "\" is not among those of the graph"));
    } else if (shape.elements() != 0) {
      throw Error(argument, text('"', one.name(), "\" has shape ", shape,
                                 ", but this rank's part of it is empty"));
    }
  }
  return kept;
}

/// Other faults are left to `check_ports`.
template <class Named>
void check_rank_strides(const char* argument, std::span<const Named> tensors,
                        const std::vector<Graph::Port>& ports, const char* remedy) {
  for (const Graph::Port& port : ports) {
    const Named* given = find_named(tensors, port.name);
    if (given && borrow(*given).spec.shape == port.spec.shape &&
        !same_strides(borrow(*given).spec, port.spec)) {
      throw Error(argument,
                  text('"', port.name, "\" has strides ", borrow(*given).spec.strides,
                       "; the network is for ", port.spec.strides, ", and takes others ", remedy));
    }
  }
}

}  // namespace

RankRunner::RankRunner(std::shared_ptr<const Device> device, std::shared_ptr<Peers> peers,
                       RankSchedule schedule, bool converts, const RankRunner* earlier)
    : device_(std::move(device)),
      peers_(std::move(peers)),
      schedule_(std::move(schedule)),
      local_ports_{{}, {}, schedule_.arithmetic, schedule_.arithmetic},
      holds_integers_(schedule_.plan.buffers.size()) {
  auto buffer = schedule_.plan.buffers.begin();
  for (const bool is_input : {true, false}) {
    for (Graph::Port port : is_input ? schedule_.inputs : schedule_.outputs) {
      port.spec = buffer++->spec;
      if (port.spec.shape.elements() > 0)
        (is_input ? local_ports_.inputs : local_ports_.outputs).push_back(std::move(port));
    }
  }
  conversion_ =
      std::make_unique<Conversion>(*device_, local_ports_.inputs, local_ports_.outputs, converts);
  converted_ = earlier && earlier->conversion_->bytes() == conversion_->bytes()
                   ? earlier->converted_
                   : allocate(*device_, "workspace", conversion_->bytes());
  allocate_memory(earlier);
  for (std::size_t sweep = 0; sweep < schedule_.pieces.size(); ++sweep) {
    const NetworkOptions options{
        .workspace = workspace_at(tensors_[schedule_.plan.sweeps[sweep].workspace])};
    auto& runners = runners_.emplace_back();
    for (NetworkSchedule& piece : schedule_.pieces[sweep])
      runners.push_back(std::make_unique<Runner>(device_, std::move(piece), options));
  }
  schedule_.pieces.clear();
  for (Node& node : schedule_.nodes) {
    if (!node.is<Summary>()) node.work = Tensor{};  // lets go of the caller's weights
  }
  device_->reserve_scratch();
}

void RankRunner::allocate_memory(const RankRunner* earlier) {
  std::vector<RankBuffer>& buffers = schedule_.plan.buffers;
  const auto bytes_of = [&](Home home) -> std::size_t& {
    return memories_[static_cast<std::size_t>(home)].bytes;
  };
  bytes_of(Home::arena) = place_in_arena(buffers);
  std::vector<std::byte> constants;
  for (RankBuffer& buffer : buffers) {
    if (buffer.home == Home::constants) {
      buffer.offset = round_up(constants.size(), buffer_alignment);
      constants.resize(buffer.offset);
      append_values(constants, box_of_constant(*device_, schedule_.nodes[buffer.node], buffer.box),
                    buffer.spec.type);
    } else if (buffer.home == Home::outgoing || buffer.home == Home::incoming) {
      bytes_of(buffer.home) =
          std::max(bytes_of(buffer.home), round_up(buffer.offset + buffer.bytes(), sizeof(double)));
    }
  }
  bytes_of(Home::constants) = constants.size();
  for (const Home home : {Home::arena, Home::constants, Home::outgoing, Home::incoming}) {
    Memory& memory = memories_[static_cast<std::size_t>(home)];
    if (earlier && home != Home::constants && earlier->memory(home).bytes == memory.bytes) {
      memory = earlier->memory(home);
      continue;
    }
    memory.on_device = allocate(*device_, "workspace", memory.bytes);
    if (home >= Home::outgoing && memory.bytes > 0 && !peers_->takes_device_memory())
      memory.on_host = device_->allocate_pinned("voxfuse::halos", memory.bytes);
  }
  if (!constants.empty()) device_->upload(memory(Home::constants).on_device.get(), constants);
  for (const RankBuffer& buffer : buffers) {
    const bool is_port = buffer.home == Home::input || buffer.home == Home::output;
    const std::byte* data = is_port ? nullptr : memory(buffer.home).on_device.get() + buffer.offset;
    tensors_.push_back({buffer.spec, data, device_->own_memory(), true});
  }
}

std::size_t RankRunner::memory_bytes() const {
  std::size_t bytes = conversion_->bytes();
  for (const Memory& memory : memories_) bytes += memory.bytes;
  for (const auto& runners : runners_) {
    for (const auto& runner : runners) bytes += runner->constant_bytes();
  }
  return bytes;
}

void RankRunner::bind(const Ports& ports) const {
  const auto inputs = with_a_part("inputs", ports.inputs, schedule_.inputs, local_ports_.inputs);
  const auto outputs =
      with_a_part("outputs", ports.outputs, schedule_.outputs, local_ports_.outputs);
  check_rank_strides("inputs", ports.inputs, local_ports_.inputs, "in the option `inputs`");
  if (!schedule_.takes_any_outputs) {
    check_rank_strides("outputs", ports.outputs, local_ports_.outputs,
                       "without the option `output_layout`");
  }
  check_ports(*device_, local_ports_, {}, {inputs, outputs});
  std::size_t buffer = 0;
  for (const Graph::Port& port : schedule_.inputs) {
    if (const auto* given = find_named(ports.inputs, port.name)) tensors_[buffer] = borrow(*given);
    ++buffer;
  }
  for (const Graph::Port& port : schedule_.outputs) {
    if (const auto* given = find_named(ports.outputs, port.name)) {
      tensors_[buffer] = borrow(*given);
      holds_integers_[buffer] = holds_integers(*given);
    }
    ++buffer;
  }
  for (; buffer < tensors_.size(); ++buffer) {
    if (const auto output = schedule_.plan.buffers[buffer].lies_in)
      tensors_[buffer] = tensors_[*output];
  }
}

}  // namespace voxfuse::detail
