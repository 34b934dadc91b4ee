#include "onnx/assignment.hpp"

#include <numeric>
#include <unordered_map>

#include "onnx/movement.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

Integers all_positions(std::int64_t extent) {
  Integers positions(static_cast<std::size_t>(extent));
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

/// `x` with the slices of `part` at these positions along an axis, which all differ.
Value interleaved(Builder& builder, const Value& x, const Value& part, std::size_t axis,
                  const Integers& positions) {
  // A few runs are joined as they are, which a volume can do block by block.
  constexpr std::size_t most_runs = 16;
  const std::int64_t extent = shape_of(x)[axis];
  Integers sources = all_positions(extent);  // in `x`, and on into `part`
  for (std::int64_t i = 0; i < std::ssize(positions); ++i) sources[positions[i]] = extent + i;
  Integers starts;
  for (std::int64_t i = 0; i < extent; ++i) {
    if (i == 0 || sources[i] != sources[i - 1] + 1 || sources[i] == extent) starts.push_back(i);
  }
  if (starts.size() > most_runs) {
    return gather(builder, concat(builder, {x, part}, axis), axis, sources);
  }
  starts.push_back(extent);
  Values runs;
  for (std::size_t run = 0; run + 1 < starts.size(); ++run) {
    const std::int64_t first = sources[starts[run]];
    runs.push_back(slice(builder, first < extent ? x : part, axis, first % extent,
                         starts[run + 1] - starts[run]));
  }
  return concat(builder, runs, axis);
}

/// Indices into `positions`, in rounds none of which has a position twice.
std::vector<Integers> rounds_of(const Integers& positions, bool keeps_only_last) {
  constexpr std::size_t most_rounds = 256;  // each takes passes of its own
  std::vector<Integers> rounds;
  std::unordered_map<std::int64_t, std::size_t> to_come;
  for (const std::int64_t position : positions) ++to_come[position];
  for (std::int64_t i = 0; i < std::ssize(positions); ++i) {
    const std::size_t round = --to_come[positions[i]];
    if (keeps_only_last && round > 0) continue;
    if (round >= most_rounds) {
      refuse("its indices name one element more than " + std::to_string(most_rounds) + " times");
    }
    if (round >= rounds.size()) rounds.resize(round + 1);
    rounds[round].push_back(i);
  }
  return {rounds.rbegin(), rounds.rend()};
}

Value assign_from(std::size_t axis, Builder& builder, Value x, const Grid& grid,
                  const Value& updates, Combiner combine) {
  if (axis == grid.size()) return combine != nullptr ? combine(builder, x, updates) : updates;
  for (const Integers& round : rounds_of(grid[axis], combine == nullptr)) {
    Integers positions;
    for (const std::int64_t index : round) positions.push_back(grid[axis][index]);
    const Value part = assign_from(axis + 1, builder, gather(builder, x, axis, positions), grid,
                                   gather(builder, updates, axis, round), combine);
    x = interleaved(builder, x, part, axis, positions);
  }
  return x;
}

}  // namespace

Value assign(Builder& builder, const Value& x, const Grid& grid, const Value& updates,
             Combiner combine) {
  if (shape_of(updates).elements() == 0) return x;
  // Exporters move the axis to the front and back again, which then costs nothing.
  const AxisList order = pending_order(is_known(x) ? updates : x);
  if (order.empty()) return assign_from(0, builder, x, grid, updates, combine);
  Grid as_stored(order.size());
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    as_stored[order[axis]] = axis < grid.size() ? grid[axis] : all_positions(shape_of(x)[axis]);
  }
  const AxisList back = inverse(order);
  return transpose(builder,
                   assign_from(0, builder, transpose(builder, x, back), as_stored,
                               transpose(builder, updates, back), combine),
                   order);
}

}  // namespace voxfuse::io::detail::onnx
