#include "streaming/given_values.hpp"

#include <algorithm>
#include <cstdint>
#include <exception>
#include <vector>

namespace voxfuse::detail {
namespace {

struct MarginPiece {
  int rank;
  bool is_sent;
  Box box;
};

/// Two ranks list the pieces between them in the same order.
std::vector<MarginPiece> margin_pieces(const Streamer& streamer, int value) {
  const Ownership& ownership = streamer.plan().ownership();
  const int own = streamer.ranks().own();
  const std::vector<Box> held = streamer.ranks().gather(streamer.holdings().at(value).box);
  std::vector<MarginPiece> pieces;
  for (int other = 0; other < std::ssize(held); ++other) {
    for (const bool is_sent : {true, false}) {
      const Box& wanted = held[is_sent ? other : own];
      if (other == own || is_empty(wanted)) continue;
      for (const Transfer& transfer :
           ownership.transfers_from(is_sent ? own : other, {value, wanted}))
        pieces.push_back({other, is_sent, transfer.source});
    }
  }
  return pieces;
}

}  // namespace

void fill_margins(const Streamer& streamer, int value, StoredValue* stored,
                  std::span<std::byte> spare) {
  const Ranks& ranks = streamer.ranks();
  const std::size_t width = size_of(streamer.setting().type);
  const std::vector<MarginPiece> pieces = margin_pieces(streamer, value);
  // A rank with no blocks has no buffers, and its messages would be as short for all the others.
  std::vector<std::byte> least(std::max(std::size_t{1} << 12U, pieces.size() * width));
  if (spare.size() < least.size()) spare = least;
  const std::int64_t chunk_elements = ranks.least(
      pieces.empty() ? INT64_MAX : static_cast<std::int64_t>(spare.size() / width / pieces.size()));
  std::vector<BoxChunks> chunks;
  std::int64_t rounds = 0;
  for (const MarginPiece& piece : pieces)
    rounds = std::max(rounds, chunks.emplace_back(piece.box, chunk_elements).size());
  rounds = ranks.most(rounds);

  // A rank whose file fails goes on with its messages, so that the others do not wait for ever.
  std::exception_ptr failure;
  for (std::int64_t round = 0; round < rounds; ++round) {
    std::vector<Peers::Message> sends;
    std::vector<Peers::Message> receives;
    std::vector<Box> received;
    std::span<std::byte> rest = spare;
    for (std::size_t piece = 0; piece < pieces.size(); ++piece) {
      if (round >= chunks[piece].size()) continue;
      const Box box = chunks[piece][round];
      const auto bytes = rest.first(static_cast<std::size_t>(box.extents.elements()) * width);
      rest = rest.subspan(bytes.size());
      (pieces[piece].is_sent ? sends : receives).push_back({pieces[piece].rank, bytes});
      if (pieces[piece].is_sent) {
        attempt(failure, [&] { stored->read(box, bytes.data()); });
      } else {
        received.push_back(box);
      }
    }
    ranks.peers().start_exchange(sends, receives);
    ranks.peers().finish_exchange();
    for (std::size_t i = 0; i < received.size(); ++i)
      attempt(failure, [&] { stored->write(received[i], receives[i].bytes.data()); });
  }
  agree(ranks.peers(), failure);
}

}  // namespace voxfuse::detail
