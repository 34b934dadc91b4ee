#include <utility>
#include <voxfuse/detail/sliding_base.hpp>

#include "common/text.hpp"
#include "sliding/slider.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// The caller's tensors, which are there all along.
struct ResidentTraffic final : WindowTraffic {
  std::vector<VolumePart> read(const Ranges& /*ranges*/, const Ranges* /*next*/) override {
    return inputs;
  }
  std::vector<VolumePart> room_for(const Ranges& /*ranges*/) override { return outputs; }

  std::vector<VolumePart> inputs;
  std::vector<VolumePart> outputs;
};

/// The last extents of an input, as far as the model has voxel axes.
Triple volume_of(const Slider& slider, std::span<const NamedInput> inputs) {
  const Graph::Port& port = slider.predictor().first_model().network().inputs.front();
  const NamedInput* const first = find_named(inputs, port.name);
  if (!first) throw Error("inputs", text('"', port.name, "\" is missing"));
  const Shape& shape = borrow(*first).spec.shape;
  const std::size_t axes =
      shape.size() == axis_count ? 3 : std::min(shape.size(), port.spec.shape.size() - 2);
  const auto from_end = [&](std::size_t back) {
    return back <= axes ? shape[shape.size() - back] : 1;
  };
  return {from_end(3), from_end(2), from_end(1)};
}

}  // namespace

SlidingBase::SlidingBase(std::shared_ptr<const Device> device, const std::vector<Graph>& models,
                         const WindowOptions& options, std::shared_ptr<Peers> peers) {
  slider_.emplace(std::move(device), models, options, std::move(peers));
}

void SlidingBase::execute(NamedList<NamedInput> inputs, NamedList<NamedOutput> outputs) const {
  Slider& slider = *slider_;
  if (slider.ranks().count() > 1) throw Error("inputs", "must come from readers on several ranks");
  const Triple volume = volume_of(slider, inputs);
  const Ranges all{Range{0, volume.d}, Range{0, volume.h}, Range{0, volume.w}};
  NetworkSchedule ports{slider.inputs(volume), slider.outputs(volume), {}, {}};
  const auto with_five_axes = [](const auto& given, std::vector<Graph::Port>& wanted) {
    Borrowed tensor = borrow(given);
    const auto port = std::ranges::find(wanted, given.name(), &Graph::Port::name);
    if (port != wanted.end()) tensor.spec = with_unit_axes_of(tensor.spec, port->spec.shape);
    return tensor;
  };
  std::vector<NamedInput> reads;
  std::vector<NamedOutput> writes;
  for (const NamedInput& given : inputs)
    reads.emplace_back(given.name(), with_five_axes(given, ports.inputs));
  for (const NamedOutput& given : outputs)
    writes.emplace_back(given.name(), with_five_axes(given, ports.outputs), holds_integers(given));
  ResidentTraffic traffic;
  for (Graph::Port& port : ports.inputs) {
    const NamedInput* const given = find_named<NamedInput>(reads, port.name);
    if (!given || borrow(*given).spec.shape != port.spec.shape) continue;
    port.spec = borrow(*given).spec;  // any type and strides will do
    traffic.inputs.push_back({borrow(*given), all});
  }
  check_ports(slider.device(), ports, {}, {reads, writes});
  for (const Graph::Port& port : ports.outputs) {
    const NamedOutput& given = *find_named<NamedOutput>(writes, port.name);
    traffic.outputs.push_back({borrow(given), all, holds_integers(given)});
  }
  slider.run(slider.plan(volume, false), traffic);
  slider.report(1);
}

StreamTimes SlidingBase::execute(const Triple& volume,
                                 const std::map<std::string, BoxReader>& inputs,
                                 const std::map<std::string, BoxWriter>& outputs) const {
  return stream_windows(*slider_, volume, inputs, outputs);
}

std::vector<Graph::Port> SlidingBase::inputs(const Triple& volume) const {
  return slider_->inputs(volume);
}

std::vector<Graph::Port> SlidingBase::outputs(const Triple& volume) const {
  return slider_->outputs(volume);
}

std::size_t SlidingBase::memory_bytes(const Triple& volume) const {
  return slider_->plan(volume, true).bytes;
}

std::size_t SlidingBase::constant_bytes() const { return slider_->predictor().constant_bytes(); }

std::string SlidingBase::describe(const Triple& volume) const {
  const WindowPlan plan = slider_->plan(volume, true);
  const auto& [d, h, w] = plan.places;
  return text(d.count(), " x ", h.count(), " x ", w.count(), " windows of ",
              Triple(d.size(), h.size(), w.size()), ", each run ", slider_->predictor().runs(),
              " time(s), in ", plan.division.regions.size(), " region(s)\n",
              detail::describe(slider_->predictor().first_model()));
}

}  // namespace voxfuse::detail
