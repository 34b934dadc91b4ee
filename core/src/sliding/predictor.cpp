#include "sliding/predictor.hpp"

#include <algorithm>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "network/move_tiling.hpp"
#include "sliding/placement.hpp"
#include "tensor/layout.hpp"
#include "tensor/lifetimes.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

std::vector<unsigned> flips_for(const std::string& mirror) {
  std::vector<unsigned> flips{0};
  for (const char letter : mirror) {
    const std::size_t axis = std::string_view("dhw").find(letter);
    if (axis == std::string_view::npos || std::ranges::count(mirror, letter) > 1)
      throw Error("mirror",
                  text("is \"", mirror, "\"; it must have some of d, h and w, once each"));
    for (std::size_t i = 0, known = flips.size(); i < known; ++i)
      flips.push_back(flips[i] | 1U << axis);
  }
  return flips;
}

/// They must all be volumes like the first input.
std::vector<Graph::Port> window_ports(std::vector<Graph::Port> ports, const char* side,
                                      const Graph::Port& first) {
  for (Graph::Port& port : ports) {
    const auto refuse = [&](const std::string& problem) {
      throw Error("model", text("has the ", side, " \"", port.name, "\" ", problem));
    };
    Shape shape = port.spec.shape;
    if (shape.size() < 3 || shape.size() > axis_count || shape.elements() == 0)
      refuse(text("of shape ", shape, "; windows need the axes n and c, and voxels"));
    shape[c_axis] = first.spec.shape[c_axis];
    if (shape != first.spec.shape) {
      refuse(text("of shape ", port.spec.shape,
                  "; for windows, all but its channels must be as in \"", first.name, "\" ",
                  first.spec.shape));
    }
    if (port.spec.type != first.spec.type)
      refuse(text("of ", to_string(port.spec.type), "; for windows, all must have one type"));
    if (port.holds_indices) refuse("of labels, which cannot be blended; it must give scores");
    port.spec = lifted(port.spec);
  }
  return ports;
}

void check_alike(const std::vector<Graph::Port>& own, const std::vector<Graph::Port>& first,
                 const char* side) {
  const auto listed = [](const std::vector<Graph::Port>& ports) {
    std::vector<std::string> texts(ports.size());
    std::ranges::transform(ports, texts.begin(), [](const Graph::Port& port) {
      return text('"', port.name, "\" ", to_string(port.spec.type), ' ', port.spec.shape);
    });
    return joined(texts);
  };
  const auto are_alike = [](const Graph::Port& one, const Graph::Port& other) {
    return one.name == other.name && one.spec.type == other.spec.type &&
           one.spec.shape == other.spec.shape && same_strides(one.spec, other.spec);
  };
  if (std::ranges::equal(own, first, are_alike)) return;
  throw Error("models", text("differ in their ", side, "s, or their order or strides: one has ",
                             listed(first), ", and another ", listed(own)));
}

}  // namespace

Predictor::Predictor(const std::shared_ptr<const Device>& device, const std::vector<Graph>& models,
                     const WindowOptions& options)
    : device_(*device), flips_(flips_for(options.mirror)) {
  if (models.empty()) throw Error("models", "is empty");
  for (const Graph& model : models) {
    if (model.inputs().empty()) throw Error("graph", "has no input");
    const Graph::Port first = model.inputs().front();
    const auto own_inputs = window_ports(model.inputs(), "input", first);
    const auto own_outputs = window_ports(model.outputs(), "output", first);
    if (inputs_.empty()) std::tie(inputs_, outputs_) = std::tie(own_inputs, own_outputs);
    check_alike(own_inputs, inputs_, "input");
    check_alike(own_outputs, outputs_, "output");
  }
  for (const auto* ports : {&inputs_, &outputs_}) {
    for (const Graph::Port& port : *ports) {
      if (overlaps_itself(port.spec))
        throw Error("model", text("has the input \"", port.name, "\", which overlaps itself"));
      const auto bytes = static_cast<std::size_t>(span_of(port.spec)) * size_of(port.spec.type);
      offsets_.push_back(offsets_.back() + round_up(bytes, buffer_alignment));
    }
  }
  const NetworkOptions settings{
      .math = options.math, .without_engines = options.without_engines, .defers_workspace = true};
  for (const Graph& model : models) {
    NetworkSchedule schedule = schedule_network(device, model, settings);
    workspace_bytes_ = std::max(workspace_bytes_, schedule.partitioning.workspace_bytes);
    runners_.push_back(std::make_unique<Runner>(device, std::move(schedule), settings));
  }
  constexpr std::array<std::byte, sizeof(double)> zero{};
  zero_ = allocate(device_, "operands", zero.size());
  device_.upload(zero_.get(), zero);
}

std::size_t Predictor::constant_bytes() const {
  std::size_t bytes = 0;
  for (const auto& runner : runners_) bytes += runner->constant_bytes();
  return bytes;
}

void Predictor::lend(std::byte* memory) {
  memory_ = memory;
  for (const auto& runner : runners_)
    runner->set_workspace({memory + offsets_.back(), workspace_bytes_, device_.own_memory()});
}

VolumePart Predictor::buffer(std::size_t port, const Ranges& window) const {
  const TensorSpec& spec =
      (port < inputs_.size() ? inputs_[port] : outputs_[port - inputs_.size()]).spec;
  return {{spec, memory_ + offsets_[port], device_.own_memory(), true}, window};
}

std::vector<VolumePart> Predictor::predict(int run, std::span<const VolumePart> sources,
                                           const Ranges& window) const {
  const unsigned flip = flips_[run % flips_.size()];
  const Runner& runner = *runners_[run / flips_.size()];
  const std::size_t rank = runner.network().inputs.front().spec.shape.size();
  const auto as_in_graph = [&](Borrowed tensor) {
    tensor.spec = {tensor.spec.type, lowered(tensor.spec.shape, rank),
                   lowered(tensor.spec.strides, rank)};
    return tensor;
  };
  std::vector<Borrowed> reads;
  for (const VolumePart& source : sources) {
    const VolumePart own = buffer(reads.size(), window);
    Ranges inside;
    for (std::size_t axis = 0; axis < inside.size(); ++axis)
      inside[axis] = common(window[axis], source.ranges[axis]);
    if (inside != window) {
      const TensorSpec& spec = own.tensor.spec;
      launch_copy(device_, {{spec.type, spec.shape, filled_shape(axis_count, 0)}, zero_.get()},
                  own.tensor);
    }
    // A copy follows its target's strides, so it is the source that runs backwards.
    Borrowed target = own.flipped(flip).within(inside);
    target = VolumePart{target, inside}.flipped(flip).tensor;
    launch_copy(device_, VolumePart{source.within(inside), inside}.flipped(flip).tensor, target);
    reads.push_back(as_in_graph(own.tensor));
  }
  std::vector<Borrowed> writes;
  std::vector<VolumePart> scores;
  for (std::size_t port = 0; port < outputs_.size(); ++port) {
    const VolumePart own = buffer(inputs_.size() + port, window);
    writes.push_back(as_in_graph(own.tensor));
    scores.push_back(own.flipped(flip));
  }
  runner.run(reads, writes);
  return scores;
}

}  // namespace voxfuse::detail
