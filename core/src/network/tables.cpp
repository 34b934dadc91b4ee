#include "network/tables.hpp"

#include <utility>

#include "plan/constants.hpp"

namespace voxfuse::detail {
namespace {

/// A table of `Affine` as numbers.
class Entries {
 public:
  enum Field { shift, scale, offset, slope, fields };

  /// Each starts as the identity.
  explicit Entries(std::int64_t count) : count_(static_cast<std::size_t>(count)) {
    for (std::size_t entry = 0; entry < count_; ++entry)
      numbers_.insert(numbers_.end(), {0, 1, 0, 1});
  }

  /// `by` has one value for each entry, or one for all.
  void apply(StepKind kind, const std::vector<double>& by) {
    for (std::size_t entry = 0; entry < count_; ++entry) {
      double* const numbers = &numbers_[entry * fields];
      const double value = by[by.size() == 1 ? 0 : entry];
      if (kind == StepKind::add || kind == StepKind::subtract) {
        numbers[offset] += kind == StepKind::add ? value : -value;
      } else if (kind == StepKind::multiply || kind == StepKind::divide) {
        for (const Field field : {scale, offset})
          numbers[field] *= kind == StepKind::multiply ? value : 1 / value;
      } else {
        numbers[slope] = value;
      }
    }
  }

  [[nodiscard]] const std::vector<double>& numbers() const { return numbers_; }

 private:
  std::size_t count_;
  std::vector<double> numbers_;
};

Entries entries_after_norm(const Device& device, const std::vector<Step>& steps,
                           std::int64_t channels) {
  Entries entries(channels);
  const NormOptions& norm = steps.front().norm;
  if (norm.weight) entries.apply(StepKind::multiply, values_of(device, norm.weight));
  if (norm.bias) entries.apply(StepKind::add, values_of(device, norm.bias));
  for (const Step& step : std::span(steps).subspan(1)) {
    const auto* tensor = std::get_if<Tensor>(&step.by.value());
    if (tensor) {
      entries.apply(step.kind, values_of(device, *tensor));
    } else {
      // A relu has no operand, and a slope of 0.
      entries.apply(
          step.kind,
          {step.kind == StepKind::leaky_relu ? step.slope : std::get<double>(step.by.value())});
    }
  }
  return entries;
}

PackedTables pack_tables(const Device& device, const NetworkSchedule& network) {
  const Partitioning& partitioning = network.partitioning;
  PackedTables tables;
  std::vector<std::byte>& packed = tables.bytes;
  if (partitioning.table_entries > 0) {
    append_values(packed, Entries(partitioning.table_entries + affine_padding).numbers(),
                  network.arithmetic);
  }
  for (const Partition& partition : partitioning.partitions) {
    tables.partition_offsets.push_back(packed.size());
    if (const auto* resampling = std::get_if<Resampling>(&partition.work))
      append_table(packed, resampling->taps);
    const auto* fused = std::get_if<Fused>(&partition.work);
    if (!fused || !fused->statistics) continue;
    const std::int64_t channels =
        (partition.target ? partition.target : partition.source).spec.shape[c_axis];
    append_values(packed, entries_after_norm(device, fused->after_norm, channels).numbers(),
                  network.arithmetic);
  }
  for (const Store& store : partitioning.stores) {
    tables.store_offsets.push_back(packed.size());
    if (store.home == Store::Home::constant)
      append_values(packed, values_of(device, store.values), network.arithmetic);
  }
  return tables;
}

}  // namespace

std::size_t constant_bytes_of(const Device& device, const NetworkSchedule& network) {
  std::size_t bytes = pack_tables(device, network).bytes.size();
  for (std::size_t index = 0; index < network.partitioning.partitions.size(); ++index) {
    const Partition& partition = network.partitioning.partitions[index];
    if (std::holds_alternative<Fused>(partition.work))
      bytes += constant_bytes_of(device, network.schedules[index], recipe_of(partition));
  }
  return bytes;
}

NetworkTables::NetworkTables(const Device& device, const NetworkSchedule& network)
    : entry_bytes_(Entries::fields * size_of(network.arithmetic)) {
  fill(device, network);
}

void NetworkTables::fill(const Device& device, const NetworkSchedule& network) {
  tables_ = pack_tables(device, network);
  bytes_ = tables_.bytes.size();
  if (!memory_) memory_ = allocate(device, "tables", bytes_);
  if (memory_) device.enqueue_upload(memory_.get(), std::exchange(tables_.bytes, {}));
}

LinkedTables NetworkTables::linked(const Fused& fused, std::size_t partition) const {
  const auto rows = [&](const std::optional<TablePlace>& table) {
    return table ? at(static_cast<std::size_t>(table->first) * entry_bytes_) : nullptr;
  };
  return {rows(fused.prologue), rows(fused.statistics), of_partition(partition)};
}

}  // namespace voxfuse::detail
