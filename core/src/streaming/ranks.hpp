// The ranks that stream one volume, which may be this one alone.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "distributed/agreement.hpp"

namespace voxfuse::detail {

class Ranks {
 public:
  explicit Ranks(std::shared_ptr<Peers> peers) : peers_(std::move(peers)) {}

  [[nodiscard]] int own() const { return peers_ ? peers_->rank() : 0; }
  [[nodiscard]] int count() const { return peers_ ? peers_->size() : 1; }
  /// Only if there are several.
  [[nodiscard]] Peers& peers() const { return *peers_; }

  /// If `body` throws on one rank, all throw. It must not communicate.
  template <class Body>
  void together(const Body& body) const {
    count() > 1 ? on_all_ranks(*peers_, body) : body();
  }

  /// Likewise for long work, which should return early once `is_called_off`.
  template <class Body>
  void until_one_fails(const Body& body) const {
    if (count() == 1) return body();
    std::exception_ptr failure;
    attempt(failure, body);
    if (failure) peers_->raise_alarm();
    peers_->clear_alarms();
    agree(*peers_, failure);
  }
  [[nodiscard]] bool is_called_off() const { return count() > 1 && peers_->hears_alarm(); }

  template <class Item>
  [[nodiscard]] std::vector<Item> gather(const Item& own) const {
    if (count() == 1) return {own};
    std::vector<Item> items;
    for (const std::vector<Item>& list : gather_lists(*peers_, std::vector{own}))
      items.push_back(list.front());
    return items;
  }

  template <class Number>
  [[nodiscard]] Number least(Number own) const {
    return std::ranges::min(gather(own));
  }
  template <class Number>
  [[nodiscard]] Number most(Number own) const {
    return std::ranges::max(gather(own));
  }

 private:
  std::shared_ptr<Peers> peers_;
};

}  // namespace voxfuse::detail
