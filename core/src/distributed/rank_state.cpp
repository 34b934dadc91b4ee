#include "distributed/rank_state.hpp"

#include <utility>
#include <voxfuse/detail/peers.hpp>

namespace voxfuse::detail {

RankState::RankState(std::shared_ptr<const Device> device, std::shared_ptr<Peers> peers,
                     const Graph& graph, const Box& block, mpi::NetworkOptions options)
    : inputs(graph.inputs()),
      outputs(graph.outputs()),
      weights(graph.weights()),
      device_(std::move(device)),
      peers_(std::move(peers)),
      block_(block),
      options_(std::move(options)) {
  on_all_ranks(*peers_, [&] {
    converted_ = converted_type(inputs, options_.arithmetic, options_.converts);
    named_ = std::make_unique<NamedWeights>(*device_, graph, pool_);
  });
  if (converted_) {
    options_.inputs.clear();
    options_.output_layout = mpi::OutputLayout::any;
  }
  plan(graph);
}

void RankState::plan(const Graph& graph) {
  RankSchedule schedule = schedule_rank(
      device_, *peers_, converted_ ? with_input_type(graph, *converted_) : graph, block_, options_);
  schedule.inputs = inputs;
  schedule.outputs = outputs;
  std::unique_ptr<const RankRunner> made;
  on_all_ranks(*peers_, [&] {
    made = std::make_unique<RankRunner>(device_, peers_, std::move(schedule),
                                        converted_.has_value(), runner_.get());
  });
  runner_ = std::move(made);
}

void RankState::set_weights(std::span<const NamedInput> values) {
  std::unique_ptr<NamedWeights> next;  // so that a failure on any rank changes nothing
  Graph graph;
  on_all_ranks(*peers_, [&] {
    next = std::make_unique<NamedWeights>(*named_);
    const auto lock = pool_.lock();
    if (weights.empty() && values.empty()) return;
    next->remake(next->checked(values), [&](const Graph& given) { graph = given; });
    NamedWeights::check_outputs(graph, outputs);
  });
  if (weights.empty()) return;
  plan(graph);
  named_ = std::move(next);
}

}  // namespace voxfuse::detail
