#include "network/runner.hpp"

#include <utility>
#include <voxfuse/error.hpp>

#include "network/lifting.hpp"
#include "network/taps.hpp"
#include "text.hpp"

namespace voxfuse::detail {
namespace {

std::shared_ptr<std::byte> workspace_for(const Device& device, std::size_t bytes,
                                         const std::optional<Workspace>& lent) {
  if (!lent) return allocate(device, "workspace", bytes);
  if (lent->bytes() < bytes) {
    throw Error("workspace", text("has ", lent->bytes(), " bytes; this network needs ", bytes));
  }
  return adopt(device, *lent);
}

TensorRef reference_to(const Borrowed& tensor) {
  TensorRef reference =
      strided({0, {0, 1, 2, 3, 4}}, tensor.spec.type, lifted(tensor.spec).strides);
  reference.data = const_cast<void*>(tensor.data);
  return reference;
}

Borrowed with_five_axes(Borrowed tensor) {
  tensor.spec = lifted(tensor.spec);
  return tensor;
}

}  // namespace

Runner::Runner(std::shared_ptr<const Device> device, NetworkSchedule network,
               const NetworkOptions& options)
    : device_(std::move(device)),
      network_(std::move(network)),
      workspace_(workspace_for(*device_, network_.cut.workspace_bytes, options.workspace)),
      tables_(*device_, network_) {
  Cut& cut = network_.cut;
  if (options.workspace) {
    const ElementType type = network_.inputs.front().spec.type;
    const auto elements = static_cast<std::int64_t>(cut.workspace_bytes / size_of(type));
    lent_workspace_ = {.spec = row_major(type, {elements}), .data = workspace_.get()};
  }
  for (std::size_t index = 0; index < cut.stages.size(); ++index) {
    Stage& stage = cut.stages[index];
    std::unique_ptr<const Executor>& executor = executors_.emplace_back();
    auto* const fused = std::get_if<Fused>(&stage.work);
    if (!fused) continue;
    const std::shared_ptr<std::byte> scratch(workspace_,
                                             workspace_.get() + cut.stores[stage.scratch].offset);
    executor = std::make_unique<Executor>(device_, std::move(network_.schedules[index]),
                                          recipe_of(stage), scratch);
    operands_.reserve(fused->operands.size());
    // The caller's weights are copied, and must not be kept alive.
    *fused = {
        .prologue = fused->prologue, .operands = fused->operands, .statistics = fused->statistics};
  }
  network_.schedules.clear();
  for (Store& store : cut.stores) store.values = {};
  device_->reserve_scratch();
}

Runner::~Runner() { device_->wait(); }

std::size_t Runner::constant_bytes() const {
  std::size_t bytes = tables_.bytes();
  for (const auto& executor : executors_) bytes += executor ? executor->constants().bytes() : 0;
  return bytes;
}

void Runner::enqueue(const Ports& ports, const StageLaunched& launched) const {
  check_ports(*device_, network_, lent_workspace_, ports);
  for (std::size_t index = 0; index < executors_.size(); ++index) {
    const Stage& stage = network_.cut.stages[index];
    if (executors_[index]) {
      run_plan(index, ports, launched);
      continue;
    }
    std::holds_alternative<Pick>(stage.work) ? pick(stage, ports) : resample(index, ports);
    if (launched) launched(index, 0);
  }
}

Borrowed Runner::locate(const Place& place, const Ports& ports) const {
  if (!place) return {};
  const Store& store = network_.cut.stores[place.store];
  Place found = place;
  const void* start = nullptr;
  if (store.home == Store::Home::input) {
    start = borrow(*find_named(ports.inputs, network_.inputs[store.port].name)).data;
  } else if (store.home == Store::Home::output) {
    const Borrowed& output = borrow(*find_named(ports.outputs, network_.outputs[store.port].name));
    start = output.data;
    found = resolved(place, output.spec.strides);
    found.spec.type = output.spec.type;
  } else {
    start = store.home == Store::Home::constant ? tables_.at(store.offset)
                                                : workspace_.get() + store.offset;
  }
  const auto element_bytes = static_cast<std::int64_t>(size_of(found.spec.type));
  return {.spec = found.spec,
          .data = static_cast<const std::byte*>(start) + found.offset * element_bytes};
}

void Runner::run_plan(std::size_t index, const Ports& ports, const StageLaunched& launched) const {
  const Stage& stage = network_.cut.stages[index];
  const auto& fused = std::get<Fused>(stage.work);
  operands_.clear();
  for (const Fused::Operand& operand : fused.operands)
    operands_.emplace_back(operand.name, locate(operand.place, ports));
  Launched each;
  if (launched) each = [&](std::size_t launch) { launched(index, launch); };
  executors_[index]->run(
      {with_five_axes(locate(stage.source, ports)), with_five_axes(locate(stage.target, ports)),
       operands_, tables_.linked(fused, index)},
      each);
}

void Runner::resample(std::size_t index, const Ports& ports) const {
  const Stage& stage = network_.cut.stages[index];
  const Borrowed target = with_five_axes(locate(stage.target, ports));
  const auto* pad = std::get_if<Pad>(&stage.work);
  ResampleArguments arguments{tile_resample(target.spec),
                              reference_to(locate(stage.source, ports)),
                              reference_to(target),
                              {},
                              Number(pad ? pad->value : 0)};
  const auto* taps = reinterpret_cast<const ResampleTap*>(tables_.of_stage(index));
  for (int axis = 0; axis < axis_count; ++axis) {
    arguments.taps[axis] = taps;
    taps += target.spec.shape[axis];
  }
  device_->launch(network_.arithmetic, arguments);
}

void Runner::pick(const Stage& stage, const Ports& ports) const {
  const Borrowed source = locate(stage.source, ports);
  const Borrowed target = locate(stage.target, ports);
  const Store& store = network_.cut.stores[stage.target.store];
  const bool to_integers =
      store.home == Store::Home::output &&
      holds_integers(*find_named(ports.outputs, network_.outputs[store.port].name));
  PickArguments arguments{
      .tiling = tile_pick(source.spec.strides, target.spec, device_->reaches({.host = true})),
      .source = source.data,
      .source_storage = storage_of(source.spec.type),
      .target = const_cast<void*>(target.data),
      .target_storage = storage_of(target.spec.type),
      .integer_bytes = to_integers ? static_cast<int>(size_of(target.spec.type)) : 0,
      .search = {}};
  if (const std::optional<Argmax>& search = std::get<Pick>(stage.work).search) {
    arguments.search = {static_cast<int>(source.spec.shape[search->axis]),
                        source.spec.strides[search->axis], search->last};
  }
  device_->launch(network_.arithmetic, arguments);
}

}  // namespace voxfuse::detail
