// Keeps the ranks in step when one of them fails, so that none waits for ever.
#pragma once

#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <vector>
#include <voxfuse/graph.hpp>

#include <voxfuse/detail/peers.hpp>

namespace voxfuse::detail {

/// Throws on all ranks, about `argument`, unless all give the same text.
void check_same(Peers& peers, const char* argument, const std::string& own);
/// Likewise for the ports, the nodes and their shapes. The weights' values are not compared.
void check_same_graph(Peers& peers, const Graph& graph, Math math);

/// The list of every rank, in order.
template <class Item>
std::vector<std::vector<Item>> gather_lists(Peers& peers, const std::vector<Item>& own) {
  static_assert(std::is_trivially_copyable_v<Item>);
  std::vector<std::vector<Item>> lists;
  for (const std::vector<std::byte>& bytes : peers.gather(std::as_bytes(std::span(own)))) {
    std::vector<Item>& list = lists.emplace_back(bytes.size() / sizeof(Item));
    if (!list.empty()) std::memcpy(static_cast<void*>(list.data()), bytes.data(), bytes.size());
  }
  return lists;
}

}  // namespace voxfuse::detail
