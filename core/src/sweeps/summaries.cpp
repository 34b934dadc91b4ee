#include "sweeps/summaries.hpp"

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

void SummaryTotal::join_ranks(Peers& peers) {
  const auto own = std::as_bytes(std::span(totals_).first(is_empty_ ? 0 : totals_.size()));
  const std::vector<std::vector<std::byte>> parts = peers.gather(own);
  is_empty_ = true;
  for (const std::vector<std::byte>& part : parts) {
    if (!part.empty()) add_as<double>(part);
  }
}

void SummaryTotal::write(std::span<std::byte> result) const {
  arithmetic_ == ElementType::float64 ? write_as<double>(result) : write_as<float>(result);
}

}  // namespace voxfuse::detail
