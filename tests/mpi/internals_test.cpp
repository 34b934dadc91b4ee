// What a few ranks with small tensors cannot reach: many blocks, and long messages.
#include <algorithm>
#include <voxfuse/detail/host_memory.hpp>
#include <voxfuse/mpi/detail/make_peers.hpp>

#include <voxfuse/detail/peers.hpp>
#include "distributed/agreement.hpp"
#include "distributed/ownership.hpp"
#include "mpi/distributed.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

TEST_CASE("An even split has the least surface, and cuts d first") {
  const auto first_block = [](const Shape& volume, int ranks) {
    return detail::even_blocks(volume, ranks).front().extents;
  };
  CHECK(first_block({64, 64, 64}, 2) == Shape{32, 64, 64});
  CHECK(first_block({64, 64, 64}, 4) == Shape{32, 32, 64});
  CHECK(first_block({64, 64, 64}, 3) == Shape{22, 64, 64});
  CHECK(first_block({8, 8, 512}, 4) == Shape{8, 8, 128});
  CHECK(first_block({1, 6, 6}, 6) == Shape{1, 2, 3});
  CHECK(first_block({2048, 2048, 2048}, 1024) == Shape{128, 256, 256});
}

TEST_CASE("Each of 1,024 ranks gets a periodic halo from its 26 neighbours") {
  constexpr int ranks = 1024;
  Graph graph;
  graph.input("x", row_major(ElementType::float32, {1, 2, 2048, 2048, 2048}));
  const detail::Nodes& nodes = nodes_of(graph);
  const std::vector<detail::VolumeAxes> axes = detail::volume_axes_of(nodes);
  const detail::Ownership ownership(nodes, axes, detail::even_blocks({2048, 2048, 2048}, ranks));
  for (const int rank : {0, 77, 600, ranks - 1}) {
    Box read = ownership.box(0, rank);
    for (std::size_t axis = 2; axis < 5; ++axis) {
      read.start[axis] -= 1;
      read.extents[axis] += 2;
    }
    const std::vector<detail::Transfer> transfers = ownership.transfers_to(rank, {0, read});
    std::int64_t elements = 0;
    for (const detail::Transfer& transfer : transfers) {
      elements += detail::overlap(transfer.target, read).extents.elements();
      CHECK(detail::overlap(transfer.source, ownership.box(0, transfer.rank)) == transfer.source);
    }
    CHECK(transfers.size() == 27);
    CHECK(elements == read.extents.elements());
  }
}

TEST_CASE("One rank's shortage of memory is one on all, so that all can turn to blocks") {
  const auto peers = detail::make_peers(MPI_COMM_WORLD, "Serial");
  const auto fail_on_last = [&] {
    if (peers->rank() == peers->size() - 1) throw OutOfMemory("weight", "is too large");
  };
  CHECK_THROWS_AS(detail::on_all_ranks(*peers, fail_on_last), OutOfMemory);
}

TEST_CASE("A message may be longer than an int can count", "[.large]") {
  const auto peers = detail::make_peers(MPI_COMM_WORLD, "Serial");
  constexpr std::size_t size = (std::size_t{1} << 31U) + 12345;
  const auto byte_at = [](std::size_t position) { return static_cast<std::byte>(position % 251); };
  std::vector<std::byte> bytes(size);
  for (std::size_t i = 0; rank_in() == 0 && i < size; ++i) bytes[i] = byte_at(i);
  const std::vector<detail::Peers::Message> message{{1 - rank_in(), bytes}};
  rank_in() == 0 ? peers->start_exchange(message, {}) : peers->start_exchange({}, message);
  peers->finish_exchange();
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < size; ++i) wrong += bytes[i] == byte_at(i) ? 0 : 1;
  CHECK(wrong == 0);

  // More than one round of a gather holds.
  bytes.resize(rank_in() == 0 ? size / 4 + 1 : 3);
  bytes.shrink_to_fit();
  const auto all = peers->gather(bytes);
  CHECK((all[rank_in()] == bytes));
  CHECK(all[0].size() == size / 4 + 1);
  CHECK(all[0].back() == byte_at(size / 4));
  CHECK(all[1].size() == 3);
}

}  // namespace
}  // namespace voxfuse::test
