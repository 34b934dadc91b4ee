// Chooses how a reduction runs: along the lines of a slice, into partials, or over a stored tensor.
#include <cmath>
#include <utility>

#include "common/text.hpp"
#include "plan/folding.hpp"
#include "plan/pass_builder.hpp"

namespace voxfuse::detail {
namespace {

/// The numbers in a `Partial`, and in an `Affine`.
constexpr int summary_values = 4;

PlannedStep line_step(const Statistic& statistic, bool along_row, bool joins_rows = false) {
  const char* line = along_row ? " along rows" : " along channels";
  if (joins_rows) line = " along all voxels";
  Instruction instruction{
      .along_row = along_row, .joins_rows = joins_rows, .first = Number(statistic.eps)};
  if (statistic.reducer == Reducer::exponentials) {
    instruction.op = Op::line_softmax;
    return {text("softmax", line), instruction};
  }
  const bool centres = statistic.outcome == Outcome::centring;
  instruction.op = centres ? Op::line_centre : Op::line_normalise;
  return {text(centres ? "subtract mean" : "normalise", line), instruction};
}

}  // namespace

Value PassBuilder::reduce(Value value, Reducer reducer, const Span& span, double scale) {
  // An empty mean has no partial sums, so its scale is applied to the final one.
  if (span.over[n_axis] && value.extents[n_axis] == 0) {
    return across_window(value, {.reducer = reducer, .scale = scale},
                         window_of(span, value.extents));
  }
  if (reducer == Reducer::sum && span.takes_all_voxels(value.extents) && mean_can_move(value) &&
      value.checkpoint) {
    // The norm's partials already hold the mean of each channel.
    scale *= static_cast<double>(voxels_of(value.extents).volume());
    const Span voxels = span_over({d_axis, h_axis, w_axis});
    value = with_steps_after_checkpoint(
        merge(value.checkpoint->pass, value, {.reducer = Reducer::moments}, voxels), value);
    schedule_.decisions.emplace_back("folded a sum over all voxels into the statistics of a norm");
  } else if (const std::optional<Value> smaller = shrink(value, reducer, span, scale)) {
    value = *smaller;
    scale = 1;
  }
  const Statistic statistic{.reducer = reducer, .scale = scale};
  const std::vector<int> axes = span.axes_in(value.extents);
  if (axes.empty()) {
    constexpr double rounding = 1e-15;
    if (std::abs(scale - 1) < rounding) return value;
    apply(value, {text("multiply ", scale), {.op = Op::multiply, .first = Number(scale)}});
    return value;
  }
  if (axes.back() == c_axis) {
    value = across_channels(value, statistic);
  } else {
    // Samples and channels come last, so that this has many results to share among teams.
    Span voxels = span;
    voxels.over[n_axis] = voxels.over[c_axis] = false;
    value = summary(value, statistic, axes.back() > c_axis ? voxels : span);
  }
  if (span.axes_in(value.extents).empty()) return value;
  return across_window(value, {.reducer = reducer}, window_of(span, value.extents));
}

void PassBuilder::standardise(Value& value, const Statistic& statistic, const Span& span) {
  const std::vector<int> axes = span.axes_in(value.extents);
  if (axes.size() == 1 && span.over[axes[0]] && (axes[0] == c_axis || axes[0] == w_axis)) {
    const bool along_row = axes[0] == w_axis;
    if (value.pending.size() == max_instructions) store(value);
    if (arrange(value, {.whole_channels = !along_row, .whole_rows = along_row})) {
      return apply(value, line_step(statistic, along_row));
    }
  }
  // After split-K the tensor is small, so launches take longer than the work in them.
  if (value.parts > 1 && span.takes_all_voxels(value.extents) && axes.front() > c_axis) {
    const auto tiling = tile_map(value.extents, schedule_.arithmetic(), {.whole_rows = true});
    if (tiling && tiling->boxes.box == voxels_of(value.extents)) {
      store(value);
      return apply(value, line_step(statistic, true, true));
    }
  }
  if (statistic.outcome == Outcome::centring && span.takes_all_voxels(value.extents) &&
      mean_can_move(value)) {
    Value mean = reduce(value, Reducer::sum, span, mean_scale(value, axes));
    store(mean);
    return combine(value, Op::subtract, mean, "subtract mean");
  }
  std::vector<PlannedStep> absorbed = take_absorbable_steps(value, statistic, span);
  const Value by = summary(value, statistic, span);
  schedule_.passes.back().channels = value.extents[c_axis];
  schedule_.passes.back().steps = std::move(absorbed);
  if (statistic.reducer == Reducer::exponentials) {
    return combine(value, Op::scaled_exp, by, "softmax");
  }
  const bool is_table = !by.source.varies_by_voxel() && by.extents[c_axis] == value.extents[c_axis];
  Buffer& buffer = schedule_.buffers[by.source.buffer];
  buffer.padding = is_table ? affine_padding * buffer.element_bytes : 0;
  combine(value, is_table ? Op::affine : Op::standardise, by,
          statistic.outcome == Outcome::centring ? "subtract mean" : "normalise");
}

void PassBuilder::leave_statistics(Value& value, const Statistic& statistic, const Span& span,
                                   const Links& links) {
  std::vector<PlannedStep> absorbed;
  if (links.hides_output) absorbed = take_absorbable_steps(value, statistic, span);
  prepare_reduction(value, Across::voxels, statistic.reducer);
  const std::size_t first = schedule_.passes.size();
  const Value table = summary(value, statistic, span);
  schedule_.passes.back().channels = value.extents[c_axis];
  schedule_.passes.back().steps = std::move(absorbed);
  if (links.statistics) {
    Buffer& buffer = schedule_.buffers[table.source.buffer];
    buffer.home = Buffer::Home::statistics;
    buffer.spec.strides[n_axis] = links.statistics->pitch;
  }
  if (links.summary) {
    const Value partials = links.statistics
                               ? merge(first, value, {Reducer::moments, Outcome::partial},
                                       span_over({d_axis, h_axis, w_axis}))
                               : table;
    schedule_.buffers[partials.source.buffer].home = Buffer::Home::summary;
  }
  if (value.in_memory() || !links.has_output) return;
  value = stored_temporary(value, schedule_.output_type, policy_.channels_last);
  schedule_.passes[first].store = value.source;
}

/// Statistics of single channels cancel the constant shifts just before them, and can allow for
/// a scale. Takes those steps off the value.
std::vector<PlannedStep> PassBuilder::take_absorbable_steps(Value& value,
                                                            const Statistic& statistic,
                                                            const Span& span) {
  if (statistic.reducer != Reducer::moments || statistic.outcome != Outcome::normalising ||
      !span.takes_all_voxels(value.extents) || span.over[c_axis] || span.group_size > 1) {
    return {};
  }
  settle(value);
  std::vector<PlannedStep>& steps = value.pending;
  int scales = 0;  // the product of two could leave the range of the values
  const auto first = std::find_if_not(steps.rbegin(), steps.rend(), [&](const PlannedStep& step) {
                       const Op op = step.instruction.op;
                       scales += op == Op::multiply || op == Op::divide ? 1 : 0;
                       return scales <= 1 && is_foldable(schedule_, step);
                     }).base();
  std::vector<PlannedStep> absorbed(first, steps.end());
  steps.erase(first, steps.end());
  return absorbed;
}

/// Whether a mean over voxels may be taken at the value's checkpoint, with the later steps run on
/// the mean. They must be linear and the same for all voxels.
bool PassBuilder::mean_can_move(const Value& value) {
  if (!value.checkpoint) return false;
  int shifts = 0;
  for (const PlannedStep& step : with_steps_after_checkpoint({}, value).pending) {
    const Op op = step.instruction.op;
    const bool shifting = op == Op::add || op == Op::subtract;
    const bool scaling = op == Op::multiply || op == Op::divide;
    if (!shifting && !scaling && op != Op::affine && op != Op::standardise) return false;
    if (step.operand.varies_by_voxel() || step.instruction.reads_kept) return false;
    shifts += shifting ? 1 : 0;
  }
  // A mean over many voxels evens out their rounding, but the moved steps would round only once.
  if (shifts <= 1) return true;
  const std::string note =
      "declined to move a mean before a norm: the shifts after it could cancel";
  std::vector<std::string>& decisions = schedule_.decisions;
  if (decisions.empty() || decisions.back() != note) decisions.push_back(note);
  return false;
}

Value PassBuilder::summary(Value& value, const Statistic& statistic, const Span& span) {
  if (!span.takes_all_voxels(value.extents)) {
    return across_window(value, statistic, window_of(span, value.extents));
  }
  prepare_reduction(value, Across::voxels, statistic.reducer);
  Pass pass = pass_over(value);
  const PerAxis<int> partials{value.extents[n_axis], value.extents[c_axis], 1, 1,
                              slices_of(pass).voxel_blocks};
  pass.across = Across::voxels;
  pass.statistic = statistic;
  pass.reduced = temporary(value, partials, summary_values).source;
  const std::size_t index = schedule_.passes.size();
  schedule_.passes.push_back(std::move(pass));
  if (value.convolved) value.checkpoint = {index, value.pending.size()};
  return merge(index, value, statistic, span);
}

/// Leaves one channel for each block of channels.
Value PassBuilder::across_channels(Value& value, const Statistic& statistic) {
  prepare_reduction(value, Across::channels, statistic.reducer);
  Pass pass = pass_over(value);
  PerAxis<int> extents = value.extents;
  extents[c_axis] = slices_of(pass).channel_blocks;
  if (extents[c_axis] > 1 && value.convolved) engine_meets({.whole_channels = true});
  Value by_block = temporary(value, extents);
  pass.across = Across::channels;
  pass.statistic = statistic;
  pass.reduced = by_block.source;
  schedule_.passes.push_back(std::move(pass));
  return by_block;
}

Value PassBuilder::across_window(Value& value, const Statistic& statistic,
                                 const PerAxis<WindowAxis>& window) {
  // Neighbouring threads take neighbouring windows along w.
  store(value, false, schedule_.arithmetic());
  return add_window_pass(value.source, tile_windows(window, false), value, statistic);
}

/// Joins the partials that a pass left. Where few results have many, runs of them join first.
Value PassBuilder::merge(std::size_t pass, const Value& like, Statistic statistic,
                         const Span& span) {
  Use partials = schedule_.passes[pass].reduced;
  Span with_blocks = span;
  with_blocks.over[d_axis] = with_blocks.over[h_axis] = with_blocks.over[w_axis] = true;
  PerAxis<int> extents{like.extents[n_axis], like.extents[c_axis], 1, 1,
                       slices_of(schedule_.passes[pass]).voxel_blocks};
  while (const std::optional<WindowAxis> runs = runs_to_join(window_of(with_blocks, extents))) {
    PerAxis<WindowAxis> window = window_of({}, extents);
    window[w_axis] = *runs;
    // Scaling the runs keeps a mean in range where the sum is not.
    const double scale = statistic.reducer == Reducer::sum ? std::exchange(statistic.scale, 1) : 1;
    partials = add_window_pass(partials, tile_windows(window, true), like,
                               {statistic.reducer, Outcome::partial, scale})
                   .source;
    extents[w_axis] = runs->outputs;
  }
  return add_window_pass(partials, tile_windows(window_of(with_blocks, extents), true), like,
                         statistic);
}

Value PassBuilder::add_window_pass(Use source, const WindowTiling& tiling, const Value& like,
                                   const Statistic& statistic) {
  PerAxis<int> extents;
  for (int axis = 0; axis < axis_count; ++axis) {
    extents[axis] = tiling.axes[axis].outputs * tiling.axes[axis].copies;
  }
  Value result = temporary(like, extents, statistic.outcome == Outcome::value ? 1 : summary_values);
  schedule_.passes.push_back(
      {.work = tiling, .source = source, .statistic = statistic, .reduced = result.source});
  return result;
}

}  // namespace voxfuse::detail
