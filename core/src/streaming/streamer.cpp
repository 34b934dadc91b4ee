#include "streaming/streamer.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <utility>
#include <voxfuse/detail/host_memory.hpp>

#include "common/text.hpp"

namespace voxfuse::detail {
namespace {

void check_chunks(const std::map<std::string, Shape>& chunks,
                  const std::vector<Graph::Port>& inputs) {
  for (const auto& [name, chunk] : chunks) {
    const auto input = std::ranges::find(inputs, name, &Graph::Port::name);
    if (input == inputs.end())
      throw Error("chunks", text('"', name, "\" is no input of the graph"));
    if (chunk.size() != input->spec.shape.size() ||
        std::ranges::any_of(chunk, [](std::int64_t extent) { return extent < 1; })) {
      throw Error("chunks",
                  text('"', name, "\" is ", chunk,
                       "; it must have a positive extent for each axis of ", input->spec.shape));
    }
  }
}

/// A box that covers an axis has each position once, however far it passes the ends.
Box without_repeats(Box box, const Shape& shape) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (box.extents[axis] >= shape[axis]) set_range(box, axis, {0, shape[axis]});
  }
  return box;
}

/// Names a node that no block can cut, if its input is much of so many elements.
std::string what_is_not_cut(const Sweeps& sweeps, std::size_t elements) {
  constexpr std::size_t share = 16;
  const Nodes& nodes = sweeps.nodes;
  const std::vector<std::vector<int>> readers = readers_in(nodes);
  for (int index = 0; index < std::ssize(nodes); ++index) {
    const Node& node = nodes[index];
    if (readers[index].empty() || node.sources.empty() || node.is<Summary>() ||
        (node.kind().crop && !node.kind().reads_anywhere) ||
        sweeps.axes[node.sources[0]] == no_volume ||
        std::cmp_less(nodes[node.sources[0]].shape.elements(), elements / share)) {
      continue;
    }
    return text("the node \"", name_of(nodes, index), "\" (", node.kind().name,
                ") needs the whole of its input, so ");
  }
  return {};
}

}  // namespace

std::size_t own_budget(std::optional<std::size_t> given, const Device& device, const Ranks& ranks) {
  std::array<char, 256> machine{};
  gethostname(machine.data(), machine.size() - 1);
  const auto sharing = std::ranges::count(ranks.gather(machine), machine);
  std::size_t budget = 0;
  ranks.together([&] {
    budget = given ? *given : free_memory_of(device) / static_cast<std::size_t>(sharing);
  });
  return budget;
}

std::size_t free_memory_of(const Device& device) {
  // The rest is for the readers, the writers and the system.
  constexpr double share = 0.8;
  release_freed_memory();
  device.reserve_scratch();  // which no budget counts
  const double bytes =
      std::min({free_host_memory(), static_cast<double>(device.free_bytes()), 0x1p60});
  return static_cast<std::size_t>(share * bytes);
}

double estimated_seconds(const Blockings& blockings) {
  double seconds = 0;
  for (const std::optional<Blocking>& blocking : blockings)
    seconds += blocking ? blocking->size().seconds : 0;
  return seconds;
}

Streamer::Streamer(std::shared_ptr<const Device> device, const Graph& graph,
                   const StreamOptions& options, std::shared_ptr<Peers> peers)
    : options_(options),
      ranks_(std::move(peers)),
      inputs_(graph.inputs()),
      outputs_(graph.outputs()),
      setting_{std::move(device),
               inputs_.empty() ? ElementType::float32 : inputs_.front().spec.type,
               {.math = options.math, .without_engines = options.without_engines},
               options.chunks} {
  if (ranks_.count() > 1) check_same_graph(ranks_.peers(), graph, options.math);
  SweepPlans plans;
  ranks_.together([&] { plans = plans_of(graph); });
  budget_ = ranks_.least(own_budget(options.memory, *setting_.device, ranks_));
  choose_among(std::move(plans));
  share_allocations();
  list_holdings();
}

Streamer::SweepPlans Streamer::plans_of(const Graph& graph) const {
  for (const Graph::Port& input : inputs_) {
    if (input.spec.type == setting_.type) continue;
    throw Error("input", text('"', input.name, "\" holds ", to_string(input.spec.type),
                              "; to be streamed, it must hold ", to_string(setting_.type),
                              " like \"", inputs_.front().name, '"'));
  }
  if (inputs_.empty()) throw Error("graph", "has no input");
  if (outputs_.empty()) throw Error("graph", "has no output");
  check_chunks(setting_.chunks, inputs_);
  SweepPlans plans;
  for (const SweepRules& rules : sweep_rules_for(*setting_.device)) {
    Sweeps sweeps = plan_sweeps(nodes_of(graph), rules);
    const auto is_alike = [&](const auto& other) { return other->sweeps().list == sweeps.list; };
    if (std::ranges::none_of(plans, is_alike))
      plans.push_back(std::make_unique<SweepPlan>(setting_, std::move(sweeps), ranks_));
  }
  return plans;
}

void Streamer::choose_among(SweepPlans plans) {
  if (take_fastest(plans)) return;
  std::size_t least = SIZE_MAX;
  for (const auto& plan : plans) {
    ranks_.together([&] { least = plan->least_budget(least); });
    least = ranks_.most(least);
  }
  throw BudgetTooSmall(budget_, least,
                       what_is_not_cut(plans.front()->sweeps(), least / size_of(setting_.type)));
}

/// All ranks take the same plan, and the slowest of them sets its time.
bool Streamer::take_fastest(SweepPlans& plans) {
  std::vector<std::pair<double, std::size_t>> order;
  order.reserve(plans.size());
  for (const auto& plan : plans)
    order.emplace_back(ranks_.most(plan->likely_seconds(budget_)), order.size());
  std::ranges::sort(order);
  double best = HUGE_VAL;
  for (const auto& [likely, index] : order) {
    // Fitting plans every class of block, so it needs the hope of a clear gain.
    constexpr double clear_gain = 0.8;
    if (likely >= clear_gain * best) break;
    const SweepPlan& plan = *plans[index];
    std::optional<Blockings> blockings;
    ranks_.together([&] { blockings = plan.fit(budget_); });
    const double seconds = ranks_.most(blockings ? estimated_seconds(*blockings) : HUGE_VAL);
    if (!blockings || seconds >= best) continue;
    best = seconds;
    blockings_ = std::move(*blockings);
    plan_ = std::move(plans[index]);
  }
  return plan_ != nullptr;
}

void Streamer::share_allocations() {
  Allocations most;
  for (const std::optional<Blocking>& blocking : blockings_) {
    const Allocations& own = allocations_.emplace_back(
        blocking ? allocations_for(setting_, blocking->footprint()) : Allocations{});
    most = {std::max(most.pinned, own.pinned), std::max(most.on_device, own.on_device),
            std::max(most.constants, own.constants), std::max(most.packing, own.packing)};
  }
  if (budget_for(setting_, most, plan_->kept_bytes()) <= budget_)
    std::ranges::fill(allocations_, most);
}

void Streamer::list_holdings() {
  const Sweeps& sweeps = plan_->sweeps();
  for (std::size_t sweep = 0; sweep < blockings_.size(); ++sweep) {
    for (const int target : sweeps.list[sweep].targets) {
      if (sweeps.nodes[target].is<OutputPort>() || sweeps.nodes[target].is<Summary>()) continue;
      holdings_[target] = {plan_->ownership().box(target, ranks_.own()), sweep, sweep};
    }
    const std::optional<Blocking>& blocking = blockings_[sweep];
    if (!blocking) continue;
    for (const auto& [value, reached] : blocking->reach()) {
      const auto found = holdings_.find(value);
      if (found == holdings_.end()) continue;
      Holding& holding = found->second;
      holding.box = is_empty(holding.box) ? reached : hull(holding.box, reached);
      holding.last_sweep = sweep;
    }
  }
  for (auto& [value, holding] : holdings_)
    holding.box = without_repeats(holding.box, sweeps.nodes[value].shape);
}

std::size_t Streamer::memory_bytes() const {
  std::size_t most = 0;
  for (const Allocations& allocations : allocations_)
    most = std::max(most, budget_for(setting_, allocations, plan_->kept_bytes()));
  return most;
}

std::size_t Streamer::scratch_bytes() const {
  std::vector<std::size_t> bytes(blockings_.size());
  for (const auto& [value, holding] : holdings_) {
    if (plan_->ownership().is_replicated(value)) continue;
    for (std::size_t sweep = holding.first_sweep; sweep <= holding.last_sweep; ++sweep)
      bytes[sweep] += dense_bytes(holding.box.extents, held_type(setting_, plan_->sweeps(), value));
  }
  return std::ranges::max(bytes);
}

std::string Streamer::describe() const {
  const Sweeps& sweeps = plan_->sweeps();
  std::string lines = text("streamed on ", setting_.device->name());
  if (ranks_.count() > 1) lines += text(", as rank ", ranks_.own(), " of ", ranks_.count());
  lines += '\n';
  for (std::size_t sweep = 0; sweep < blockings_.size(); ++sweep) {
    std::vector<std::string> deeds;
    for (const int target : sweeps.list[sweep].targets) {
      const Node& node = sweeps.nodes[target];
      const char* const keeps = node.is<Summary>() ? "summarise for " : "store ";
      deeds.push_back((node.is<OutputPort>() ? "write " : keeps) + name_of(sweeps.nodes, target));
    }
    lines += text("sweep ", sweep + 1, ": ", joined(deeds), "\n  ");
    const std::optional<Blocking>& blocking = blockings_[sweep];
    if (!blocking) {
      lines += "no block on this rank\n";
      continue;
    }
    const Edges& edges = blocking->size().edges;
    lines +=
        text(joined(blocking->part().counts(edges), " x "), " blocks of ", joined(edges, " x "),
             " voxels, in ", blocking->classes(), blocking->classes() == 1 ? " class" : " classes",
             blocking->size().transforms ? ", with Winograd's method\n" : "\n");
  }
  return text(lines, "memory: ", memory_bytes(), " bytes of ", budget_,
              "; scratch: ", scratch_bytes(), " bytes\n");
}

}  // namespace voxfuse::detail
