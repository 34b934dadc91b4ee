#include "plan/folding.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <utility>

#include "common/text.hpp"

namespace voxfuse::detail {
namespace {

using PerChannel = std::vector<double>;

/// A step as something to add or to multiply by.
struct ChannelTerm {
  bool scales;
  PerChannel by;
};

ChannelTerm term_of(const PlannedStep& step, const ChannelValues& values, int channels) {
  const Op op = step.instruction.op;
  ChannelTerm term{op == Op::multiply || op == Op::divide,
                   step.operand ? values.at(step.operand.buffer)
                                : PerChannel{step.instruction.first.as<double>()}};
  term.by.resize(channels, term.by.front());
  for (double& value : term.by) {
    if (op == Op::subtract) value = -value;
    if (op == Op::divide) value = 1 / value;
  }
  return term;
}

class Run {
 public:
  /// A convolution's result is rounded already. A loaded value may be exact.
  Run(ElementType type, int channels, bool is_convolved)
      : is_convolved_(is_convolved),
        smallest_(type == ElementType::float32 ? FLT_MIN : DBL_MIN),
        largest_(type == ElementType::float32 ? FLT_MAX : DBL_MAX),
        parts_{PerChannel(channels, -0.0), PerChannel(channels, 1), PerChannel(channels, -0.0)} {}

  [[nodiscard]] bool empty() const { return labels_.empty(); }
  [[nodiscard]] std::string label() const { return joined(labels_); }
  [[nodiscard]] std::size_t terms() const { return labels_.size(); }
  [[nodiscard]] bool has_room_for(const ChannelTerm& term) const {
    return !term.scales || last_ != offset;
  }

  [[nodiscard]] bool shifts() const { return !is_all(shift, 0); }
  [[nodiscard]] bool changes_nothing() const {
    return !shifts() && is_all(scale, 1) && is_all(offset, 0);
  }

  /// Folds the term into the affine step, or returns why that would lose accuracy.
  std::string add(const ChannelTerm& term, const std::string& label) {
    const Part part = term.scales ? scale : (last_ == shift ? shift : offset);
    PerChannel joined = parts_[part];
    for (std::size_t channel = 0; channel < joined.size(); ++channel) {
      const double before = joined[channel];
      const double by = term.by[channel];
      joined[channel] = term.scales ? before * by : before + by;
      const double size = std::abs(joined[channel]);
      if (!(size <= largest_)) return "overflow";
      if (term.scales && size < smallest_ && before != 0 && by != 0) return "underflow";
      if (!term.scales && !is_convolved_ && before != 0 && by != 0) return "cancel";
    }
    // If the earlier shift cancels a large mean, the rounded sum would swallow a small later one.
    constexpr double tolerated_growth = 4;
    const double later = length_of(term.by);
    if (!term.scales && later > 0 && length_of(joined) > tolerated_growth * later) return "cancel";
    parts_[part] = std::move(joined);
    last_ = part;
    labels_.push_back(label);
    return {};
  }

  [[nodiscard]] std::vector<double> table() const {
    std::vector<double> values;
    for (std::size_t channel = 0; channel < parts_[shift].size(); ++channel) {
      values.insert(values.end(),
                    {parts_[shift][channel], parts_[scale][channel], parts_[offset][channel], 0});
    }
    return values;
  }

 private:
  enum Part { shift, scale, offset };

  [[nodiscard]] bool is_all(Part part, double value) const {
    return std::all_of(parts_[part].begin(), parts_[part].end(),
                       [&](double x) { return x == value; });
  }

  static double length_of(const PerChannel& values) {
    return std::accumulate(values.begin(), values.end(), 0.0,
                           [](double length, double x) { return std::hypot(length, x); });
  }

  bool is_convolved_;
  double smallest_;
  double largest_;
  std::array<PerChannel, 3> parts_;
  Part last_ = shift;
  std::vector<std::string> labels_;
};

class PassFolder {
 public:
  PassFolder(Folded& folded, std::byte* tables, ElementType type, const Pass& pass)
      : folded_(folded),
        tables_(tables),
        type_(type),
        empty_run_(type, pass.channels, std::holds_alternative<Convolve>(pass.work)),
        run_(empty_run_) {}

  void take(const PlannedStep& step, const ChannelTerm& term) {
    if (!run_.has_room_for(term)) flush();
    std::string danger = run_.add(term, step.label);
    if (danger.empty()) return;
    note(text("declined to fold ", step.label, run_.empty() ? "" : " into " + run_.label(),
              ": it could ", danger));
    flush();
    if (!run_.add(term, step.label).empty()) pass_on(step);
  }

  void pass_on(const PlannedStep& step) {
    flush();
    steps_.push_back(step);
  }

  std::vector<PlannedStep> finish() && {
    flush();
    return std::move(steps_);
  }

 private:
  void flush() {
    if (run_.empty()) return;
    if (run_.changes_nothing()) {
      note(text("folded ", run_.label(), " away: it changes nothing"));
    } else {
      if (run_.terms() > 1) note(text("folded ", run_.label(), " into one step"));
      const TensorRef table{.data = tables_ + folded_.tables.size(), .c = 1};
      steps_.push_back(
          {run_.label(), {.op = Op::affine, .shifts = run_.shifts(), .operand = table}});
      append_values(folded_.tables, run_.table(), type_);
    }
    run_ = empty_run_;
  }

  void note(const std::string& line) {
    std::vector<std::string>& notes = folded_.notes;
    if (std::find(notes.begin(), notes.end(), line) == notes.end()) notes.push_back(line);
  }

  Folded& folded_;
  std::byte* tables_;
  ElementType type_;
  Run empty_run_;
  Run run_;
  std::vector<PlannedStep> steps_;
};

/// For steps that a norm has absorbed: it cancels their shifts and needs only their scale.
PlannedStep absorbed_scale(const Pass& pass, const ChannelValues& values, Folded& folded,
                           std::byte* tables) {
  PerChannel scales(pass.channels, 1);
  std::vector<std::string> labels;
  for (const PlannedStep& step : pass.steps) {
    const ChannelTerm term = term_of(step, values, pass.channels);
    for (int channel = 0; channel < pass.channels; ++channel) {
      // A shift that is not finite spoils the channel.
      scales[channel] *= term.scales ? term.by[channel] : 1 + 0 * term.by[channel];
    }
    labels.push_back(step.label);
  }
  const std::string label = joined(labels);
  for (double& scale : scales) {
    // With no eps, the norm of zeros is 0 / 0.
    if (scale == 0 && pass.statistic.eps == 0) scale = std::nan("");
    folded.largest_absorbed_scale = std::max(folded.largest_absorbed_scale, std::abs(scale));
  }
  folded.notes.push_back(text("folded ", label, " into the statistics of a norm"));
  const TensorRef table{.data = tables + folded.tables.size(), .c = 1};
  append_table(folded.tables, scales);
  return {label, {.operand = table}};
}

}  // namespace

bool is_foldable(const Schedule& schedule, const PlannedStep& step) {
  const Op op = step.instruction.op;
  if (op != Op::add && op != Op::subtract && op != Op::multiply && op != Op::divide) return false;
  if (!step.operand) return !step.instruction.reads_kept;
  return schedule.buffers[step.operand.buffer].home == Buffer::Home::constant &&
         !step.operand.varies_by_voxel() && step.operand.axes[n_axis] == Use::broadcast;
}

bool is_folded(const Schedule& schedule, int buffer) {
  return std::any_of(schedule.passes.begin(), schedule.passes.end(), [&](const Pass& pass) {
    return std::any_of(pass.steps.begin(), pass.steps.end(), [&](const PlannedStep& step) {
      return step.operand.buffer == buffer && is_foldable(schedule, step);
    });
  });
}

std::size_t table_bytes(const Schedule& schedule) {
  std::size_t entries = 0;
  for (const Pass& pass : schedule.passes) {
    for (const PlannedStep& step : pass.steps) {
      if (is_foldable(schedule, step)) entries += pass.channels;
    }
  }
  return entries == 0 ? 0 : (entries + affine_padding) * 4 * size_of(schedule.arithmetic());
}

Folded fold_constants(const Schedule& schedule, const ChannelValues& values, std::byte* tables) {
  Folded folded;
  for (const Pass& pass : schedule.passes) {
    if (std::holds_alternative<WindowTiling>(pass.work) && !pass.steps.empty()) {
      folded.steps.push_back({absorbed_scale(pass, values, folded, tables)});
      continue;
    }
    PassFolder folder(folded, tables, schedule.arithmetic(), pass);
    for (const PlannedStep& step : pass.steps) {
      if (is_foldable(schedule, step)) {
        folder.take(step, term_of(step, values, pass.channels));
      } else {
        folder.pass_on(step);
      }
    }
    folded.steps.push_back(std::move(folder).finish());
  }
  return folded;
}

}  // namespace voxfuse::detail
