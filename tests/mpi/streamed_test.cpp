// mpi::StreamedNetwork against the float64 reference, on however many ranks the program has.
#include <chrono>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>
#include <tuple>

#include "mpi/distributed.hpp"
#include "mpi/models.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

TEST_CASE("Streaming on several ranks is exact under three budgets") {
  for (const double times_least : {1.0, 2.0, 50.0}) {
    for (const Model& model : usual_models())
      check_outputs(model, run_streamed(model, times_least));
  }
}

TEST_CASE("Streamed halos wrap around, and come from several ranks") {
  for (const Extents& shape : {Extents{1, 2, 12, 4, 5}, Extents{1, 2, 1, 1, 2}}) {
    const Model model = two_layers(shape, 3, "circular", shape[2] > 1 ? 4 : 1);
    check_outputs(model, run_streamed(model, 1));
  }
}

TEST_CASE("Random graphs, streamed") {
  const char* const wanted = std::getenv("VOXFUSE_TEST_SEEDS");
  const std::uint64_t seeds = wanted ? std::stoull(wanted) : 20;
  for (std::uint64_t count = 0; count < seeds; ++count) {
    const std::uint64_t seed = 4 * count + ranks_in();
    INFO("seed " << seed);
    const Model model = random_model(seed, Precision::float64);
    check_outputs(model, run_streamed(model, 1.5));
  }
}

TEST_CASE("A reader that fails on one rank ends all") {
  const auto reading = [last = rank_in() + 1 == ranks_in()] {
    if (last) throw std::runtime_error("the disk is gone");
  };
  CHECK_THROWS_WITH(run_streamed(usual_models().back(), 2, reading), contains("the disk is gone"));
}

TEST_CASE("The other ranks do not finish their sweep after a failure") {
  Model model;
  model.output(model.layer(model.input({1, 1, 48, 48, 48}), {.out_channels = 1, .padding = 1}));
  int all_reads = 0;
  std::ignore = run_streamed(model, 1, [&] { ++all_reads; });
  int reads = 0;
  const auto reading = [&reads, last = rank_in() + 1 == ranks_in()] {
    if (last) throw std::runtime_error("the disk is gone");
    ++reads;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));  // for the last rank to get there
  };
  CHECK_THROWS_WITH(run_streamed(model, 1, reading), contains("the disk is gone"));
  CHECK(reads < all_reads / 2);
}

}  // namespace
}  // namespace voxfuse::test
