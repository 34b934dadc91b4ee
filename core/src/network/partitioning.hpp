// A partitioned graph, as plain data: stores of memory, and the partitions that read and write
// them.
#pragma once

#include <cstddef>

#include <optional>
#include <set>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "network/chains.hpp"
#include "plan/schedule.hpp"
#include "tensor/place.hpp"

namespace voxfuse::detail {

struct Store {
  enum class Home { input, output, constant, workspace };

  Home home;
  std::size_t bytes = 0;
  std::size_t port = 0;          ///< the position among the inputs or outputs
  Tensor values{};               ///< of a constant, to be stored row-major in the arithmetic's type
  std::size_t offset = 0;        ///< in the workspace
  std::optional<int> lies_in{};  ///< the store whose memory it takes over
};

/// Rows of `Affine` among those of the whole network. Entries that no norm fills change nothing.
struct TablePlace {
  std::int64_t first;
  Links::Table rows;
};

/// What a plan runs.
struct Fused {
  struct Operand {
    std::string name;
    Place place;
  };

  std::optional<TablePlace> prologue{};
  std::optional<Convolution> convolution{};
  Tail tail{};
  std::vector<Operand> operands{};
  /// If there is one, the tail ends in a norm that only fills it, with the parameters of these
  /// steps.
  std::optional<TablePlace> statistics{};
  std::vector<Step> after_norm{};    ///< the norm comes first
  bool hides_target = false;         ///< see `Links`
  std::optional<Summary> summary{};  ///< of the tail's result
  Place summary_target{};
};

struct Partition {
  std::string name;
  LoweredOr<Fused> work;
  Place source;
  Place target{};    ///< none if it only takes statistics
  int scratch = -1;  ///< the store for what its own passes hand to each other
  std::vector<Place> further_sources{};
};

inline std::vector<const Place*> reads_of(const Partition& partition) {
  std::vector<const Place*> places{&partition.source};
  for (const Place& place : partition.further_sources) places.push_back(&place);
  if (const auto* fused = std::get_if<Fused>(&partition.work)) {
    for (const Fused::Operand& operand : fused->operands) places.push_back(&operand.place);
  }
  return places;
}

/// Of one whose work is a `Correlation`.
inline Geometry correlated_geometry(const Partition& partition) {
  return geometry_of(std::get<Correlation>(partition.work), partition.source.spec.shape,
                     partition.further_sources.front().spec.shape);
}

/// Of attention, a correlation or a product of two values, and otherwise 0.
inline double product_flops(const Partition& partition) {
  if (std::holds_alternative<Correlation>(partition.work))
    return correlated_geometry(partition).flops();
  const auto* const attention = std::get_if<Attention>(&partition.work);
  if (!attention) return 0;
  const Shape& keys = partition.further_sources.front().spec.shape;
  const Shape& result = partition.target.spec.shape;
  const auto last = [](const Shape& shape, std::size_t back) {
    return static_cast<double>(shape[shape.size() - back]);
  };
  const double scores =
      static_cast<double>(result.elements()) / std::max(last(result, 1), 1.0) * last(keys, 2);
  return 2 * scores * (last(keys, 1) + (attention->has_values ? last(result, 1) : 0));
}

struct Partitioning {
  std::vector<Store> stores{};
  std::vector<Partition> partitions{};
  std::int64_t table_entries = 0;
  std::size_t workspace_bytes = 0;
  std::set<std::string> merged_weights{};  ///< named ones that a rewrite has put into others
};

struct PartitioningRules {
  ElementType arithmetic;
  ElementType inner;  ///< how inner tensors are stored
  bool channels_last;
  std::vector<Graph::Port> outputs;  ///< with their likely layouts
  AppliesPrologue applies_prologue;
};

Partitioning partition_graph(const Nodes& nodes, const PartitioningRules& rules);

/// Sets `Store::lies_in`. Without the partitions' schedules, it assumes that they will allow it.
void overwrite_last_reads(Partitioning& partitioning, std::span<const Schedule> schedules);

/// Whether the caller may pass the same memory for these two ports, in the layout that both were
/// planned for.
bool may_overwrite_input(const Partitioning& partitioning, std::span<const Schedule> schedules,
                         std::size_t input, std::size_t output);

/// Gives each store in the workspace its offset. Those that are never alive together share memory.
void place_stores(Partitioning& partitioning);

}  // namespace voxfuse::detail
