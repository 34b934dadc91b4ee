#include "network/runner.hpp"

#include <array>
#include <utility>
#include <voxfuse/error.hpp>

#include "kernel/parts_kernel.hpp"
#include "network/joint_passes.hpp"
#include "network/move_tiling.hpp"
#include "tensor/layout.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

Borrowed with_five_axes(Borrowed tensor) {
  tensor.spec = lifted(tensor.spec);
  return tensor;
}

}  // namespace

Runner::Runner(std::shared_ptr<const Device> device, NetworkSchedule network,
               const NetworkOptions& options, WeightPool* pool)
    : device_(std::move(device)),
      network_(std::move(network)),
      workspace_(*device_, "network", network_.partitioning.workspace_bytes,
                 network_.inputs.front().spec.type, options),
      tables_(*device_, network_),
      inputs_(network_.inputs.size()),
      outputs_(network_.outputs.size()) {
  Partitioning& partitioning = network_.partitioning;
  device_->reserve_scratch();  // before the weights take what is left
  WeightPool own;
  for (std::size_t index = 0; index < partitioning.partitions.size(); ++index) {
    Partition& partition = partitioning.partitions[index];
    std::unique_ptr<Executor>& executor = executors_.emplace_back();
    auto* const fused = std::get_if<Fused>(&partition.work);
    if (!fused) continue;
    executor = std::make_unique<Executor>(device_, std::move(network_.schedules[index]),
                                          recipe_of(partition), pool ? *pool : own);
    operands_.reserve(fused->operands.size());
  }
  network_.schedules.clear();
  let_go_of_tensors();
}

/// The caller's are copied, and must not be kept alive.
void Runner::let_go_of_tensors() {
  for (Partition& partition : network_.partitioning.partitions) {
    auto* const fused = std::get_if<Fused>(&partition.work);
    if (!fused) continue;
    *fused = {.prologue = fused->prologue,
              .operands = fused->operands,
              .statistics = fused->statistics,
              .summary_target = fused->summary_target};
  }
  for (Store& store : network_.partitioning.stores) store.values = {};
}

void Runner::set_constants(const Partitioning& fresh, const std::vector<bool>& changed,
                           WeightPool& pool, bool has_siblings) {
  Partitioning& own = network_.partitioning;
  misfits_.clear(*device_, own.partitions.size());
  for (std::size_t index = 0; index < own.partitions.size(); ++index) {
    own.partitions[index].work = fresh.partitions.at(index).work;
    if (executors_[index] && changed.at(index))
      executors_[index]->constants().start(recipe_of(own.partitions[index]),
                                           misfits_.word_of(index));
  }
  for (std::size_t store = 0; store < fresh.stores.size(); ++store)
    own.stores[store].values = fresh.stores[store].values;
  tables_.fill(*device_, network_);
  misfits_.wait(*device_);
  for (std::size_t index = 0; index < own.partitions.size(); ++index) {
    if (executors_[index] && changed.at(index))
      executors_[index]->constants().finish(recipe_of(own.partitions[index]), misfits_.has(index),
                                            pool, has_siblings);
  }
  device_->wait();
  let_go_of_tensors();
}

Runner::~Runner() { device_->wait(); }

std::size_t Runner::constant_bytes() const {
  std::size_t bytes = tables_.bytes();
  for (const auto& executor : executors_) bytes += executor ? executor->constants().bytes() : 0;
  return bytes;
}

Precedents Runner::precedents() const {
  Precedents all;
  for (std::size_t index = 0; index < executors_.size(); ++index) {
    if (!executors_[index]) continue;
    const Schedule& schedule = executors_[index]->schedule();
    if (!schedule.geometry) continue;
    all.emplace(network_.partitioning.partitions[index].name,
                Precedent{schedule.geometry->transposed, schedule.chosen.name,
                          schedule.chosen.engine->format()});
  }
  return all;
}

void Runner::bind(const Ports& ports) const {
  check_ports(*device_, network_, workspace_.lent(), ports);
  for (std::size_t port = 0; port < inputs_.size(); ++port)
    inputs_[port] = {borrow(*find_named(ports.inputs, network_.inputs[port].name, port))};
  for (std::size_t port = 0; port < outputs_.size(); ++port) {
    const NamedOutput& output = *find_named(ports.outputs, network_.outputs[port].name, port);
    outputs_[port] = {borrow(output), holds_integers(output)};
  }
}

void Runner::run(std::span<const Borrowed> inputs, std::span<const Borrowed> outputs) const {
  for (std::size_t port = 0; port < inputs_.size(); ++port) inputs_[port] = {inputs[port]};
  for (std::size_t port = 0; port < outputs_.size(); ++port) outputs_[port] = {outputs[port]};
  run_partitions({});
}

template <class Work>
void Runner::run_move(const Work& work, std::size_t index) const {
  const Partition& partition = network_.partitioning.partitions[index];
  std::array<Borrowed, most_sources> sources{locate(partition.source)};
  std::size_t count = 1;
  for (const Place& place : partition.further_sources) sources.at(count++) = locate(place);
  launch_pass({*device_, network_.arithmetic, network_.may_round, std::span(sources).first(count),
               locate(partition.target)},
              work);
}

void Runner::run_partitions(const PartitionLaunched& launched) const {
  for (std::size_t index = 0; index < executors_.size(); ++index) {
    const auto run_work = [&]<class Work>(const Work& work) {
      if constexpr (std::is_same_v<Work, Fused>) {
        run_plan(index, launched);
      } else {
        run_move(work, index);
        if (launched) launched(index, 0);
      }
    };
    std::visit(run_work, network_.partitioning.partitions[index].work);
  }
}

Borrowed Runner::locate(const Place& place) const {
  if (!place) return {};
  const Store& store = network_.partitioning.stores[place.store];
  Place found = place;
  const void* start = nullptr;
  if (store.home == Store::Home::input) {
    start = inputs_[store.port].tensor.data;
  } else if (store.home == Store::Home::output) {
    const Borrowed& output = outputs_[store.port].tensor;
    start = output.data;
    found = resolved(place, output.spec.strides);
    found.spec.type = output.spec.type;
  } else {
    start = store.home == Store::Home::constant ? tables_.of_store(place.store)
                                                : workspace_.data() + store.offset;
  }
  const auto element_bytes = static_cast<std::int64_t>(size_of(found.spec.type));
  return {.spec = found.spec,
          .data = static_cast<const std::byte*>(start) + found.offset * element_bytes};
}

void Runner::run_plan(std::size_t index, const PartitionLaunched& launched) const {
  const Partition& partition = network_.partitioning.partitions[index];
  const auto& fused = std::get<Fused>(partition.work);
  operands_.clear();
  for (const Fused::Operand& operand : fused.operands)
    operands_.emplace_back(operand.name, locate(operand.place));
  Launched each;
  if (launched) each = [&](std::size_t launch) { launched(index, launch); };
  LinkedTables tables = tables_.linked(fused, index);
  tables.summary = locate(fused.summary_target).data;
  std::byte* const scratch =
      workspace_.data() + network_.partitioning.stores[partition.scratch].offset;
  executors_[index]->run({with_five_axes(locate(partition.source)),
                          with_five_axes(locate(partition.target)), operands_, tables, scratch},
                         each);
}

void Runner::run_move(const Resampling& resampling, std::size_t index) const {
  const Partition& partition = network_.partitioning.partitions[index];
  const Borrowed source = with_five_axes(locate(partition.source));
  const Borrowed target = with_five_axes(locate(partition.target));

  ResampleArguments arguments{
      tile_resample(target.spec, resampled_together(resampling, source, target)),
      reference_to(source),
      reference_to(target),
      {},
      Number(resampling.fill)};
  const auto* taps = reinterpret_cast<const ResampleTap*>(tables_.of_partition(index));
  for (int axis = 0; axis < axis_count; ++axis) {
    arguments.taps[axis] = taps;
    taps += target.spec.shape[axis];
  }
  device_->launch(network_.arithmetic, arguments);
}

void Runner::run_move(const Merge& merge, std::size_t index) const {
  const Partition& partition = network_.partitioning.partitions[index];
  const Shape& parts = partition.source.spec.shape;
  // Both are dense, and their strides count whole partials and results.
  const TensorRef source{
      const_cast<void*>(locate(partition.source).data), parts[2], 1, 0, 0, parts[1] * parts[2]};
  const TensorRef target{const_cast<void*>(locate(partition.target).data),
                         partition.target.spec.shape[c_axis], 1};
  device_->launch(network_.arithmetic, WindowArguments{tile_merge(merge, parts), merge.statistic,
                                                       source, target, nullptr});
}

void Runner::run_move(const Correlation& how, std::size_t index) const {
  const Partition& partition = network_.partitioning.partitions[index];
  const Correlator& correlator = *network_.correlators.at(index);
  const Geometry geometry = correlated_geometry(partition);
  const auto tensor_at = [&](const Place& place) {
    return reference_to(with_five_axes(locate(place)));
  };
  const Borrowed target = with_five_axes(locate(partition.target));
  const bool is_direct = correlator.parts() == 1 && !how.as_partials &&
                         target.spec.type == network_.arithmetic && is_row_major(target.spec);
  void* const sums =
      is_direct ? const_cast<void*>(target.data)
                : workspace_.data() + network_.partitioning.stores[partition.scratch].offset;
  correlator.launch(
      tensor_at(partition.source),
      {tensor_at(partition.further_sources.front()), geometry.input(), how.padding_mode}, sums);
  if (is_direct) return;
  using Tiling = PartsArguments::Tiling;
  const auto weights = static_cast<int>(geometry.weight_count());
  const int items =
      divide_up(weights, device_->reaches(MemoryKind::host) ? Tiling::run_on_host : 1);
  device_->launch(network_.arithmetic,
                  PartsArguments{{weights, items, divide_up(items, Tiling::team_items)},
                                 sums,
                                 correlator.parts(),
                                 RowMajor(geometry.kernel()),
                                 Divider(static_cast<int>(geometry.kernel().volume())),
                                 Divider(geometry.in_channels),
                                 reference_to(target),
                                 is_row_major(target.spec),
                                 how.as_partials});
}

void Runner::run_move(const Pick& pick, std::size_t index) const {
  const Partition& partition = network_.partitioning.partitions[index];
  const Borrowed source = locate(partition.source);
  const Borrowed target = locate(partition.target);
  const Store& store = network_.partitioning.stores[partition.target.store];
  const bool to_integers = store.home == Store::Home::output && outputs_[store.port].holds_integers;
  SearchedLine line;
  if (const std::optional<Pick::Search>& search = pick.search) {
    line = {static_cast<int>(source.spec.shape[search->axis]), source.spec.strides[search->axis],
            search->last};
  }
  launch_copy(*device_, source, target, to_integers, line);
}

}  // namespace voxfuse::detail
