#include "sweeps/summaries.hpp"

#include <algorithm>
#include <cstring>

#include "kernel/machine.hpp"

namespace voxfuse::detail {

SummaryTotal::SummaryTotal(const Node& summary, ElementType arithmetic)
    : reducer_(summary.get<Summary>().reducer),
      arithmetic_(arithmetic),
      totals_(static_cast<std::size_t>(summary.shape.elements() / 4)) {}

template <class T>
void SummaryTotal::add_as(std::span<const std::byte> part) {
  for (std::size_t entry = 0; entry < totals_.size(); ++entry) {
    T numbers[4];
    std::memcpy(numbers, part.data() + entry * sizeof(numbers), sizeof(numbers));
    const Partial<double> next{numbers[0], numbers[1], numbers[2], numbers[3]};
    Quad<double> both[2];
    write_partial(both[0].lane, totals_[entry]);
    write_partial(both[1].lane, next);
    const PartialList<double> list{reinterpret_cast<const double*>(both), 4, 2};
    totals_[entry] = is_empty_ ? next : summarise<PlainMachine<true>, double>(reducer_, list);
  }
  is_empty_ = false;
}

template <class T>
void SummaryTotal::write_as(std::span<std::byte> result) const {
  for (std::size_t entry = 0; entry < totals_.size(); ++entry) {
    const Partial<double>& total = totals_[entry];
    const auto value = static_cast<T>(total.value);
    // What rounding takes from the pivot of moments goes to the drift.
    const double lost = reducer_ == Reducer::moments ? total.value - value : 0;
    const T numbers[4] = {static_cast<T>(total.count), value, static_cast<T>(total.drift + lost),
                          static_cast<T>(total.deviation)};
    std::memcpy(result.data() + entry * sizeof(numbers), numbers, sizeof(numbers));
  }
}

void SummaryTotal::add(std::span<const std::byte> part) {
  arithmetic_ == ElementType::float64 ? add_as<double>(part) : add_as<float>(part);
}

/// Each rank joins one share of the entries, and keeps only that.
void SummaryTotal::join_own_share(Peers& peers) {
  const auto share_of = [&](std::size_t rank) {
    const std::size_t first = totals_.size() * rank / peers.size();
    return std::span(totals_).subspan(first, totals_.size() * (rank + 1) / peers.size() - first);
  };
  const std::byte mark{};
  std::vector<std::vector<std::byte>> parts = peers.gather({&mark, is_empty_ ? 0U : 1U});
  const auto own = std::as_bytes(share_of(peers.rank()));
  std::vector<Peers::Message> sends;
  std::vector<Peers::Message> receives;
  for (int rank = 0; rank < peers.size(); ++rank) {
    std::vector<std::byte>& part = parts[rank];
    if (!part.empty()) part.assign(own.begin(), own.end());
    if (rank == peers.rank()) continue;
    if (!part.empty()) receives.push_back({rank, part});
    if (!is_empty_ && !share_of(rank).empty())
      sends.push_back({rank, std::as_writable_bytes(share_of(rank))});
  }
  peers.start_exchange(sends, receives);
  peers.finish_exchange();
  totals_.assign(share_of(peers.rank()).size(), {});
  add_ranks(parts);
}

void SummaryTotal::add_ranks(const std::vector<std::vector<std::byte>>& parts) {
  is_empty_ = true;
  for (const std::vector<std::byte>& part : parts) {
    if (!part.empty()) add_as<double>(part);
  }
}

void SummaryTotal::join_ranks(Peers& peers) {
  // Few entries take one round of messages. Many, as of a weight, take three, and then no rank
  // holds those of all others.
  constexpr std::size_t most_gathered = 1024;
  if (totals_.size() <= most_gathered) {
    return add_ranks(
        peers.gather(std::as_bytes(std::span(totals_).first(is_empty_ ? 0 : totals_.size()))));
  }
  const std::size_t entries = totals_.size();
  join_own_share(peers);
  const std::vector<std::vector<std::byte>> shares =
      peers.gather(std::as_bytes(std::span(totals_)));
  totals_.resize(entries);
  auto next = std::as_writable_bytes(std::span(totals_)).begin();
  for (const std::vector<std::byte>& share : shares) next = std::ranges::copy(share, next).out;
  is_empty_ = false;
}

void SummaryTotal::write(std::span<std::byte> result) const {
  arithmetic_ == ElementType::float64 ? write_as<double>(result) : write_as<float>(result);
}

}  // namespace voxfuse::detail
