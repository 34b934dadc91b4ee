// Streamed networks as a user writes them: their threads, their scratch folder and their errors.
#include <sys/resource.h>

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <stdexcept>
#include <thread>
#include <voxfuse/voxfuse.hpp>

#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using Space = Kokkos::DefaultExecutionSpace;

/// The second layer pads circularly, so the first is always stored. Ones give 27 * 27.
Graph two_box_filters(std::int64_t edge) {
  const Kokkos::View<float*****> weight("weight", 1, 1, 3, 3, 3);
  Kokkos::deep_copy(weight, 1.0F);
  const Conv3d layer{.weight = weight, .padding = 1, .padding_mode = PaddingMode::circular};
  Graph graph;
  const Graph::Value x =
      graph.input("x", row_major(ElementType::float32, {1, 1, edge, edge, edge}));
  graph.output("y", graph.convolve(graph.convolve(x, layer), layer));
  return graph;
}

void read_ones(const Box& box, void* values) {
  std::fill_n(static_cast<float*>(values), box.extents.elements(), 1.0F);
}

void write_nowhere(const Box& /*box*/, const void* /*values*/) {}

std::size_t least_for(const Graph& graph) {
  try {
    const StreamedNetwork network(Space(), graph, {.memory = 0});
  } catch (const BudgetTooSmall& refusal) {
    CHECK(refusal.argument() == "memory");
    CHECK_THAT(refusal.what(), contains("at least " + std::to_string(refusal.least())));
    return refusal.least();
  }
  FAIL("no budget is too small");
  return 0;
}

class EmptyFolder {
 public:
  EmptyFolder() : name_(std::filesystem::temp_directory_path() / "voxfuse-test-XXXXXX") {
    REQUIRE(mkdtemp(name_.data()) != nullptr);
  }
  EmptyFolder(const EmptyFolder&) = delete;
  EmptyFolder& operator=(const EmptyFolder&) = delete;
  ~EmptyFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(name_, ignored);
  }

  [[nodiscard]] std::filesystem::path path() const { return name_; }

 private:
  std::string name_;
};

TEST_CASE("Readers and writers have a thread each, and scratch files have no name", "[stream]") {
  const Graph graph = two_box_filters(12);
  const EmptyFolder folder;
  std::set<std::thread::id> reading;
  std::set<std::thread::id> writing;
  std::set<std::thread::id> reporting;
  bool stayed_empty = true;
  const auto progress = [&](double /*share*/) {
    reporting.insert(std::this_thread::get_id());
    stayed_empty = stayed_empty && std::filesystem::is_empty(folder.path());
  };
  const StreamedNetwork network(
      Space(), graph, {.memory = least_for(graph), .scratch = folder.path(), .progress = progress});
  CHECK(network.scratch_bytes() == sizeof(float) * 12 * 12 * 12);
  std::int64_t right = 0;
  const auto reader = [&](const Box& box, void* values) {
    reading.insert(std::this_thread::get_id());
    read_ones(box, values);
  };
  const auto writer = [&](const Box& box, const void* values) {
    writing.insert(std::this_thread::get_id());
    const auto* const first = static_cast<const float*>(values);
    right += std::count_if(first, first + box.extents.elements(),
                           [](float value) { return std::abs(value - 27 * 27) < 0.01; });
  };
  const StreamTimes times = network.execute({{"x", reader}}, {{"y", writer}});
  CHECK(right == 12 * 12 * 12);
  CHECK(stayed_empty);
  CHECK(reporting == std::set{std::this_thread::get_id()});
  reporting.insert(reading.begin(), reading.end());
  reporting.insert(writing.begin(), writing.end());
  CHECK(reporting.size() == 3);
  CHECK(std::min({times.reading, times.computing, times.writing}) > 0);
  CHECK(std::max({times.reading, times.computing, times.writing}) < times.total);
}

TEST_CASE("Chunks must be those of an input", "[stream]") {
  const auto with_chunk = [](const std::string& name, const Shape& chunk) {
    return StreamedNetwork(Space(), two_box_filters(12), {.chunks = {{name, chunk}}}).describe();
  };
  CHECK_THROWS_WITH(with_chunk("u", {1, 1, 1, 12, 12}), contains("chunks: \"u\" is no input"));
  CHECK_THROWS_WITH(with_chunk("x", {1, 12, 12}), contains("for each axis"));
  CHECK_THROWS_WITH(with_chunk("x", {1, 1, 0, 12, 12}), contains("positive"));
  CHECK_NOTHROW(with_chunk("x", {1, 1, 1, 12, 12}));
}

TEST_CASE("What a reader, a writer or a progress report throws ends the run", "[stream]") {
  const std::string culprit = GENERATE("reader", "writer", "progress");
  int failing_call = 0;
  std::atomic<int> calls = 0;
  const auto call = [&](const std::string& caller) {
    if (caller == culprit && ++calls == failing_call) throw std::range_error(caller);
  };
  const Graph graph = two_box_filters(12);
  const StreamedNetwork network(
      Space(), graph, {.memory = least_for(graph), .progress = [&](double) { call("progress"); }});
  const auto execute = [&] {
    network.execute({{"x",
                      [&](const Box& box, void* values) {
                        call("reader");
                        read_ones(box, values);
                      }}},
                    {{"y", [&](const Box&, const void*) { call("writer"); }}});
  };
  INFO(network.describe());
  execute();
  const int all = calls;
  REQUIRE(all >= 4);
  for (const int number : {1, all / 2, all}) {
    calls = 0;
    failing_call = number;
    CHECK_THROWS_AS(execute(), std::range_error);
    CHECK(calls == failing_call);
  }
  CHECK_NOTHROW(execute());
}

TEST_CASE("A scratch file that cannot grow ends the run", "[stream]") {
  const Graph graph = two_box_filters(12);
  const StreamedNetwork network(Space(), graph, {.memory = least_for(graph)});
  rlimit before{};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &before) == 0);
  const rlimit tight{network.scratch_bytes() / 2, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  std::string message;
  try {
    network.execute({{"x", read_ones}}, {{"y", write_nowhere}});
  } catch (const Error& error) {
    message = error.what();
  }
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  CHECK_THAT(message, contains("scratch: cannot write a file in"));
}

TEST_CASE("A streamed network refuses bad arguments before it reads", "[stream]") {
  const EmptyFolder folder;
  const BoxReader unused = [](const Box&, void*) { throw std::logic_error("it was read"); };
  const auto execute = [&](std::int64_t edge, const std::filesystem::path& scratch) {
    StreamedNetwork(Space(), two_box_filters(edge), {.scratch = scratch})
        .execute({{"x", unused}}, {{"y", write_nowhere}});
  };
  CHECK_THROWS_WITH(execute(8, folder.path() / "missing"),
                    contains("scratch: cannot create") && contains("No such file"));
  // Four petabytes.
  CHECK_THROWS_WITH(execute(100'000, folder.path()), contains("keeps 4000000000000000 there"));

  const StreamedNetwork network(Space(), two_box_filters(8));
  CHECK(network.memory_bytes() < free_memory(Space()));
  CHECK_THROWS_WITH(network.execute({}, {{"y", write_nowhere}}), "inputs: \"x\" is missing");
  CHECK_THROWS_WITH(network.execute({{"x", unused}}, {{"z", write_nowhere}}),
                    "outputs: \"z\" is unknown; the network has y");
  CHECK_THROWS_WITH(network.execute({{"x", unused}}, {{"y", nullptr}}), contains("empty function"));
  CHECK_THROWS_WITH(StreamedNetwork(Space(), Graph()), "graph: has no input");
}

TEST_CASE("A large budget packs transformed weights only for many voxels", "[stream]") {
  const auto planned = [](std::int64_t channels, std::int64_t edge, std::size_t budget) {
    const Kokkos::View<float*****> weight("weight", channels, channels, 3, 3, 3);
    const Conv3d layer{.weight = weight, .padding = 1};
    Graph graph;
    const Graph::Value x =
        graph.input("x", row_major(ElementType::float32, {1, channels, edge, edge, edge}));
    graph.output("y", graph.convolve(x, layer));
    return StreamedNetwork(Space(), graph, {.memory = budget}).describe();
  };
  constexpr std::size_t ample = std::size_t{1} << 30U;
  CHECK_THAT(planned(128, 12, ample), !contains("Winograd"));
  if (std::ranges::count(engine_names(Space()), "winograd") == 0) return;
  CHECK_THAT(planned(64, 128, ample), contains("Winograd"));
  CHECK_THAT(planned(64, 128, 4 << 20), !contains("Winograd"));
}

TEST_CASE("A huge volume is planned in modest blocks of whole rows", "[stream]") {
  constexpr std::size_t gigabyte = std::size_t{1} << 30U;
  const Graph graph = two_box_filters(2048);
  const StreamedNetwork ample(Space(), graph, {.memory = 1000 * gigabyte});
  CHECK(ample.memory_bytes() < 2 * gigabyte);
  CHECK_THAT(ample.describe(), contains(" x 2048 voxels"));
  const std::size_t least = least_for(graph);
  CHECK(least < gigabyte / 100);
  CHECK(StreamedNetwork(Space(), graph, {.memory = least}).memory_bytes() <= least);
}

}  // namespace
}  // namespace voxfuse::test
