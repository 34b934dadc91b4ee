// Buffers, elementwise steps, and when a value goes to memory.
#include "plan/pass_builder.hpp"

#include <algorithm>
#include <utility>

#include "common/text.hpp"
#include "tensor/layout.hpp"
#include "tensor/place.hpp"

namespace voxfuse::detail {
namespace {

Demands demands_of(const Value& value) {
  Demands demands;
  for (const PlannedStep& step : value.pending) {
    if (!is_line(step.instruction.op)) continue;
    (step.instruction.along_row ? demands.whole_rows : demands.whole_channels) = true;
  }
  return demands;
}

Shape to_shape(const PerAxis<int>& extents) {
  return {extents[0], extents[1], extents[2], extents[3], extents[4]};
}

}  // namespace

Shape Value::shape() const {
  Shape result;
  for (const int axis : axes) result.push_back(extents[axis]);
  return result;
}

Value with_steps_after_checkpoint(Value source, const Value& value) {
  const auto done = static_cast<std::ptrdiff_t>(value.checkpoint ? value.checkpoint->steps : 0);
  source.pending.assign(value.pending.begin() + done, value.pending.end());
  return source;
}

Value PassBuilder::adopt(Buffer buffer, const std::vector<int>& axes) {
  Value value{.source = {.buffer = static_cast<int>(schedule_.buffers.size())}, .axes = axes};
  for (std::size_t position = 0; position < axes.size(); ++position) {
    const auto extent = static_cast<int>(buffer.spec.shape[position]);
    value.extents[axes[position]] = extent;
    if (extent != 1) value.source.axes[axes[position]] = static_cast<int>(position);
  }
  schedule_.buffers.push_back(std::move(buffer));
  return value;
}

Value PassBuilder::temporary(const Value& like, const PerAxis<int>& extents,
                             int values_per_element) {
  const ElementType type = schedule_.arithmetic();
  check_shape("tail", type, to_shape(extents));
  Value value = adopt({.home = Buffer::Home::workspace,
                       .spec = row_major(type, to_shape(extents)),
                       .element_bytes = values_per_element * size_of(type)},
                      {0, 1, 2, 3, 4});
  value.axes = like.axes;
  return value;
}

/// For a pass's store, which unlike most pools and reductions can write any type.
Value PassBuilder::stored_temporary(const Value& like, ElementType type, bool channels_last) {
  Value value = temporary(like, like.extents);
  Buffer& buffer = schedule_.buffers.back();
  buffer.spec = inner_spec(type, buffer.spec.shape, channels_last);
  buffer.element_bytes = size_of(type);
  return value;
}

ElementType PassBuilder::checkpoint_type() const {
  return policy_.rounds_before_norm ? schedule_.output_type : schedule_.arithmetic();
}

/// Decides whether the value comes from its checkpoint or from the convolution again.
void PassBuilder::settle(Value& value) {
  if (!value.checkpoint) return;
  Pass& pass = schedule_.passes[value.checkpoint->pass];
  if (!pass.store && prefers_storing(value)) {
    pass.store = stored_temporary(value, checkpoint_type(), policy_.channels_last).source;
  }
  if (pass.store) {
    value = with_steps_after_checkpoint(
        {.source = pass.store, .extents = value.extents, .axes = value.axes}, value);
  }
  value.checkpoint.reset();
}

bool PassBuilder::prefers_storing(const Value& value) {
  const double bytes = static_cast<double>(value.shape().elements()) *
                       static_cast<double>(size_of(checkpoint_type()));
  const double storing = 2 * bytes / policy_.bytes_per_second;
  const Engine& engine = *schedule_.chosen.engine;
  const double recomputing = engine.seconds();
  const bool can_store =
      engine.refusal_of({.stores = true, .across = Across::voxels, .reducer = Reducer::moments})
          .empty();
  const bool stores = policy_.intermediate == Intermediate::cheapest
                          ? can_store && storing <= recomputing
                          : policy_.intermediate == Intermediate::store;
  schedule_.decisions.push_back(text(
      "the convolution is ", stores ? "stored" : "recomputed", " after pass ",
      value.checkpoint ? value.checkpoint->pass + 1 : 0,
      policy_.intermediate == Intermediate::cheapest && can_store ? "" : ", regardless of its cost",
      " (estimates: store and reread ", storing * 1e3, " ms, recompute ", recomputing * 1e3,
      " ms)"));
  return stores;
}

/// Whether the engine's tile meets the demands. If not, the planner drafts again with them.
bool PassBuilder::engine_meets(const Demands& demands) {
  const bool meets = schedule_.chosen.demands.covers(demands);
  if (!meets && !schedule_.wish) schedule_.wish = demands;
  return meets;
}

/// Sees to it that the next pass over the value has such slices, by storing the value if need be.
/// Returns false if no pass can have them.
bool PassBuilder::arrange(Value& value, const Demands& demands) {
  end_special_pass(value);
  settle(value);
  const auto map_meets = [&](const Demands& all) {
    return tile_map(value.extents, schedule_.arithmetic(), all).has_value();
  };
  if (value.convolved ? engine_meets(demands) : map_meets(demands.with(demands_of(value)))) {
    return true;
  }
  if (!map_meets(demands)) return false;
  store(value);
  return true;
}

Pass PassBuilder::pass_over(Value& value, const Demands& demands) {
  settle(value);
  Pass pass{.work = Convolve{value.with_prologue},
            .source = value.source,
            .parts = value.parts,
            .channels = value.extents[c_axis],
            .steps = value.pending};
  if (!value.convolved) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): `arrange` has checked these demands
    pass.work = *tile_map(value.extents, schedule_.arithmetic(), demands.with(demands_of(value)));
  }
  return pass;
}

SliceLayout PassBuilder::slices_of(const Pass& pass) const {
  if (const auto* tiling = std::get_if<MapTiling>(&pass.work)) {
    return layout_of(tiling->boxes, tiling->channel_blocks.divisor());
  }
  return schedule_.chosen.engine->slices();
}

void PassBuilder::apply(Value& value, PlannedStep step) {
  if (value.convolved && is_rare(step.instruction.op) &&
      !schedule_.chosen.engine->runs_rare_steps()) {
    settle(value);
    if (value.convolved) store(value);
  }
  if (value.pending.size() == max_instructions) settle(value);
  if (value.pending.size() == max_instructions) store(value);
  value.pending.push_back(std::move(step));
}

void PassBuilder::combine(Value& value, Op op, const Value& operand, std::string label) {
  PerAxis<int> widened = value.extents;
  for (int axis = 0; axis < axis_count; ++axis) {
    if (widened[axis] == 1) widened[axis] = operand.extents[axis];
  }
  if (widened != value.extents) {
    store(value);
    check_shape("tail", schedule_.output_type, to_shape(widened));
    value.extents = widened;
  }
  apply(value, {.label = std::move(label), .instruction = {.op = op}, .operand = operand.source});
}

int PassBuilder::keep(Value& value) {
  apply(value, {.label = "keep", .instruction = {.op = Op::keep}, .kept = ++kept_values_});
  return kept_values_;
}

bool PassBuilder::combine_kept(Value& value, Op op, int kept, std::string label) {
  if (value.pending.size() == max_instructions || is_rare(op)) return false;
  const Value since = with_steps_after_checkpoint({}, value);
  const auto last =
      std::find_if(since.pending.rbegin(), since.pending.rend(), [](const PlannedStep& step) {
        return step.instruction.op == Op::keep || is_line(step.instruction.op);
      });
  if (last == since.pending.rend() || last->kept != kept) return false;
  apply(value, {.label = std::move(label), .instruction = {.op = op, .reads_kept = true}});
  return true;
}

void PassBuilder::store(Value& value, bool channels_last, ElementType type) {
  settle(value);
  if (value.in_memory()) return;
  Pass pass = pass_over(value);
  value = stored_temporary(value, type, channels_last);
  pass.store = value.source;
  schedule_.passes.push_back(std::move(pass));
}

void PassBuilder::store_in_parts(Value& value, int parts) {
  const int samples = value.extents[n_axis];
  value.extents[n_axis] *= parts;
  store(value);
  value.extents[n_axis] = samples;
  value.parts = parts;
}

/// A pass that adds more than `most_parts` must be elementwise to be quick, and one with a line
/// through all voxels must keep its tile. So neither takes on a pool, a reduction or another line.
void PassBuilder::end_special_pass(Value& value, int most_parts) {
  const auto joins_rows = [](const PlannedStep& step) { return step.instruction.joins_rows; };
  if (value.parts > most_parts || std::ranges::any_of(value.pending, joins_rows)) store(value);
}

/// Sees to it that the next pass over the value can end in this reduction.
void PassBuilder::prepare_reduction(Value& value, Across across, Reducer reducer) {
  constexpr int most_parts = 16;  // which a thread loads one after another, in the time of a launch
  end_special_pass(value, across == Across::voxels ? most_parts : 1);
  settle(value);
  // Who asks to recompute wants no stored result, and gets another engine.
  const bool must_fuse = policy_.intermediate == Intermediate::recompute &&
                         std::ranges::any_of(schedule_.passes, [](const Pass& pass) {
                           return std::holds_alternative<Convolve>(pass.work);
                         });
  if (value.convolved && !must_fuse &&
      !schedule_.chosen.engine->refusal_of({.across = across, .reducer = reducer}).empty()) {
    store(value);
  }
}

/// A temporary of the output's shape can live in the output, as the last pass writes each element
/// after reading it.
bool PassBuilder::can_be_output(const Value& value) const {
  const int index = value.source.buffer;
  const Buffer& source = schedule_.buffers[index];
  if (value.convolved || value.parts > 1 || source.home != Buffer::Home::workspace ||
      source.spec.shape != to_shape(value.extents)) {
    return false;
  }
  if (source.spec.type == schedule_.output_type) {
    return std::all_of(value.pending.begin(), value.pending.end(), [&](const PlannedStep& step) {
      return step.operand.buffer != index || step.operand == value.source;
    });
  }
  // In a narrower type, it must be final when it is written, and by code that can round it.
  return value.in_memory() &&
         std::none_of(schedule_.passes.begin(), schedule_.passes.end(), [&](const Pass& pass) {
           const bool is_final = std::holds_alternative<Convolve>(pass.work) &&
                                 schedule_.chosen.engine->writes_results_once();
           const bool gathers = pass.pooled.buffer == index ||
                                (pass.reduced.buffer == index && pass.across != Across::nothing);
           return pass.reads().contains(index) || (gathers && !is_final);
         });
}

void PassBuilder::apply_prologue(Value& value, const Links::Table& table) {
  const ElementType type = schedule_.arithmetic();
  const Shape shape{value.extents[n_axis], value.extents[c_axis]};
  const std::size_t number_bytes = size_of(type);
  const Buffer entries{Buffer::Home::prologue, {type, shape, {table.pitch, 1}}, 4 * number_bytes};
  combine(value, Op::affine, adopt(entries, {n_axis, c_axis}), "normalise");
  if (!table.slope) {
    const Buffer slopes{.home = Buffer::Home::prologue,
                        .spec = {type, shape, {4 * table.pitch, 4}},
                        .element_bytes = number_bytes,
                        .offset = 3 * number_bytes};
    combine(value, Op::prelu, adopt(slopes, {n_axis, c_axis}), "prelu");
  } else if (*table.slope != 1) {
    apply(value, {"leaky_relu", {.op = Op::leaky_relu, .first = Number(*table.slope)}});
  }
}

void PassBuilder::write_output(Value value) {
  settle(value);
  schedule_.output_shape = value.shape();
  schedule_.output_axes = value.axes;
  const bool in_place = can_be_output(value);
  const Use output = in_place ? value.source : temporary(value, value.extents).source;
  Buffer& buffer = schedule_.buffers[output.buffer];
  buffer.home = Buffer::Home::output;
  buffer.spec.type = schedule_.output_type;
  buffer.element_bytes = size_of(schedule_.output_type);
  if (in_place && value.in_memory()) return;
  Pass pass = pass_over(value);
  pass.store = output;
  schedule_.passes.push_back(std::move(pass));
}

}  // namespace voxfuse::detail
