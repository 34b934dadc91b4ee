#include "plan/planner.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <voxfuse/detail/plan_base.hpp>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "plan/draft.hpp"
#include "plan/tuning.hpp"

namespace voxfuse::detail {
namespace {

std::vector<EngineEntry> allowed_engines(const Device& device, const Recipe& recipe,
                                         const PlanOptions& options) {
  const auto has = [](const auto& names, const std::string& name) {
    return std::find(names.begin(), names.end(), name) != names.end();
  };
  const std::vector<std::string> offered = engine_names(device);
  for (const std::string& name : options.without_engines) {
    if (!has(known_engines(), name) && !has(offered, name)) {
      throw Error("without_engines",
                  text("names \"", name, "\"; the engines are ", joined(known_engines())));
    }
  }
  if (!recipe.convolution) return {EngineEntry{}};
  const std::string& forced = options.engine;
  if (!forced.empty() && !has(offered, forced)) {
    throw Error("engine",
                text("is \"", forced, "\"; ", device.name(), " offers ", joined(offered)));
  }
  std::vector<EngineEntry> entries = device.engines();
  std::erase_if(entries, [&](const EngineEntry& entry) {
    return entry.is_among(options.without_engines) || (!forced.empty() && entry.name != forced);
  });
  if (entries.empty() && !forced.empty()) {
    throw Error("engine", text("is \"", forced, "\", which without_engines leaves out"));
  }
  return entries;
}

/// What sets a schedule apart from the others of its engine and tile.
std::string traits_of(const Schedule& schedule) {
  const auto convolutions = std::ranges::count_if(schedule.passes, [](const Pass& pass) {
    return std::holds_alternative<Convolve>(pass.work);
  });
  return text(schedule.split_k() > 1 ? text(", in ", schedule.split_k(), " parts") : "",
              convolutions > 1 ? text(", run ", convolutions, " times") : "",
              schedule.transposed_input ? ", input transposed" : "",
              schedule.transposed_output ? ", output transposed" : "");
}

/// Collects the drafts that fit the workspace limit, and a line about each that was tried.
class Search {
 public:
  explicit Search(const Request& request)
      : request_(request),
        engines_(allowed_engines(request.device, request.recipe, request.options)),
        limit_(workspace_limit_of(request.options)) {}

  void try_engines(const Approach& approach) {
    for (const EngineEntry& entry : engines_) try_engine(entry, approach);
  }

  [[nodiscard]] bool is_over_limit() const {
    return drafts_.empty() && least_workspace_ != SIZE_MAX;
  }

  /// Replaces the estimates of the likely drafts by their times.
  void measure(const std::shared_ptr<const Device>& device) {
    constexpr double hopeless = 5;  // times the least estimate
    const double most = hopeless * best().seconds;
    const auto is_likely = [&](const Candidate& draft) { return draft.seconds <= most; };
    std::optional<Trials> trials;
    if (std::ranges::count_if(drafts_, is_likely) > 1) {
      trials.emplace(device, request_.recipe, drafts_.front().schedule);
    }
    for (Candidate& draft : drafts_) {
      if (!is_likely(draft)) {
        reasons_[draft.reason] += ", too slow to be timed";
        draft.seconds = HUGE_VAL;
      } else if (trials) {
        draft.seconds = trials->seconds(draft.schedule);
        reasons_[draft.reason] += text(", measured at ", draft.seconds * 1e3, " ms");
      }
    }
  }

  Schedule result() && {
    Candidate& chosen = best();
    reasons_[chosen.reason] += ", chosen";
    chosen.schedule.chosen.reasons = std::move(reasons_);
    return std::move(chosen.schedule);
  }

 private:
  struct Candidate {
    Schedule schedule;
    double seconds;
    std::size_t reason;
  };

  /// Starts with no demands, and adds each that the last draft wished for.
  void try_engine(const EngineEntry& entry, const Approach& approach) {
    for (Demands demands;;) {
      Draft draft = make_draft(request_, entry, demands, approach);
      const std::string asked = to_string(demands);
      const std::string name = entry.name + (asked.empty() ? "" : " with " + asked);
      if (!draft.refusal.empty()) {
        if (asked.empty() && !request_.options.engine.empty() && reasons_.empty()) {
          throw Error("engine", text("is \"", entry.name, "\", which declines: ", draft.refusal));
        }
        note(text(name, " declines: ", draft.refusal));
        return;
      }
      const Demands wish = draft.schedule.wish.value_or(demands);
      consider(name, std::move(draft.schedule));
      if (demands.covers(wish) || !demands.with(wish).covers(wish)) return;
      demands = demands.with(wish);
    }
  }

  /// Returns false if the line is not new, as when an approach has changed nothing.
  bool note(const std::string& line) {
    const bool is_new = std::ranges::find(reasons_, line) == reasons_.end();
    if (is_new) reasons_.push_back(line);
    return is_new;
  }

  void consider(const std::string& name, Schedule schedule) {
    const double seconds = estimate_seconds(schedule, request_.device);
    const bool fits = schedule.workspace_bytes <= limit_;
    least_workspace_ = std::min(least_workspace_, schedule.workspace_bytes);
    if (note(text(name, traits_of(schedule), ": an estimated ", seconds * 1e3, " ms in ",
                  schedule.passes.size(), " pass(es)",
                  fits ? "" : ", but over the workspace limit")) &&
        fits) {
      drafts_.push_back({std::move(schedule), seconds, reasons_.size() - 1});
    }
  }

  Candidate& best() {
    if (is_over_limit()) {
      throw OutOfMemory("workspace", text("is limited to ", limit_,
                                          " bytes; this plan needs at least ", least_workspace_));
    }
    if (drafts_.empty()) {
      throw Error("without_engines", text("leaves no engine that takes the problem",
                                          reasons_.empty() ? "" : "; ", joined(reasons_, "; ")));
    }
    return *std::ranges::min_element(drafts_, {}, &Candidate::seconds);
  }

  const Request& request_;
  std::vector<EngineEntry> engines_;
  std::size_t limit_;
  std::size_t least_workspace_ = SIZE_MAX;
  std::vector<Candidate> drafts_;
  std::vector<std::string> reasons_;
};

}  // namespace

Schedule make_schedule(const std::shared_ptr<const Device>& device, const Recipe& recipe,
                       const TensorSpec& input, const PlanOptions& options) {
  const Request request{*device, recipe, input, options};
  const bool is_free = options.intermediate == Intermediate::cheapest;
  const bool measures = options.tuning == Tuning::measure;
  Search search(request);
  // Under a workspace limit, transposing is the last thing to be given up.
  for (const auto& [input_too, output_too] :
       {std::pair(true, true), {true, false}, {false, true}, {false, false}}) {
    search.try_engines({options.intermediate, is_free, input_too, output_too});
    if (is_free && (measures || search.is_over_limit())) {
      search.try_engines({Intermediate::recompute, false, input_too, output_too});
      search.try_engines({Intermediate::store, false, input_too, output_too});
    }
    if (!search.is_over_limit()) break;
  }
  if (measures) search.measure(device);
  return std::move(search).result();
}

}  // namespace voxfuse::detail
