#include <algorithm>
#include <random>

#include "core/harness/difference.hpp"
#include "mpi/distributed.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

Array reduced(Array array, MPI_Op how, MPI_Comm communicator) {
  MPI_Allreduce(MPI_IN_PLACE, array.values.data(), static_cast<int>(array.values.size()),
                MPI_DOUBLE, how, communicator);
  return array;
}

}  // namespace

int rank_in(MPI_Comm communicator) {
  int rank = 0;
  MPI_Comm_rank(communicator, &rank);
  return rank;
}

int ranks_in(MPI_Comm communicator) {
  int ranks = 0;
  MPI_Comm_size(communicator, &ranks);
  return ranks;
}

void check_outputs(const Model& model, const RankRun& run, const RankSetup& setup) {
  INFO(run.description);
  for (std::size_t port = 0; port < run.outputs.size(); ++port) {
    INFO("output " << port);
    const OutputPart& part = run.outputs[port];
    const std::vector<double> counts = reduced(part.counts, MPI_SUM, setup.communicator).values;
    const bool is_replicated = counts.front() > 1;
    const int owners = is_replicated ? ranks_in(setup.communicator) : 1;
    CHECK(std::ranges::count(counts, owners) == std::ssize(counts));
    const Array whole = reduced(part.values, is_replicated ? MPI_MAX : MPI_SUM, setup.communicator);
    if (is_replicated) CHECK(whole.values == part.values.values);
    const Array& expected = model.nodes()[model.outputs()[port]].value;
    CHECK(contract_breach(whole, expected, bound_for(model, setup.common.math)) == std::string{});
  }
}

RankRun check(const Model& model, const RankSetup& setup) {
  INFO(to_text(setup.common));
  RankRun run = run_distributed(model, setup);
  check_outputs(model, run, setup);
  INFO(run.description);
  CHECK(run.stray_writes == 0);
  CHECK(run.repeats_exactly);
  CHECK(run.events.allocations == std::vector<std::string>{});
  return run;
}

Shape volume_of(const Model& model) {
  const Extents shape = model.shape(0);
  Shape volume{1, 1, 1};
  for (std::size_t axis = 2; axis < shape.size(); ++axis)
    volume[axis + 3 - shape.size()] = shape[axis];
  return volume;
}

Box slab(const Model& model, std::size_t along, const Extents& starts) {
  Box block{{0, 0, 0}, volume_of(model)};
  const int rank = rank_in();
  const auto start_of = [&](int one) {
    return one < std::min<std::int64_t>(ranks_in(), std::ssize(starts)) ? starts[one]
                                                                        : block.extents[along];
  };
  block.start[along] = start_of(rank);
  block.extents[along] = start_of(rank + 1) - start_of(rank);
  return block;
}

Box random_block(const Model& model, std::uint64_t seed) {
  std::mt19937_64 bits(seed);
  std::vector<Box> blocks{{{0, 0, 0}, volume_of(model)}};
  while (std::ssize(blocks) < ranks_in()) {
    Box& first = blocks[bits() % blocks.size()];
    Box second = first;
    const std::size_t along = bits() % 3;
    first.extents[along] = static_cast<std::int64_t>(bits() % (first.extents[along] + 1));
    second.start[along] += first.extents[along];
    second.extents[along] -= first.extents[along];
    blocks.push_back(second);
    std::swap(blocks.back(), blocks[bits() % blocks.size()]);
  }
  return blocks[rank_in()];
}

}  // namespace voxfuse::test
