// Packs the stores of the workspace: one by one, each at the lowest offset that is free for as
// long as it lives.
#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <tuple>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "network/partitioning.hpp"

namespace voxfuse::detail {
namespace {

constexpr std::size_t store_alignment = 256;
constexpr std::size_t most_workspace_bytes = std::size_t{1} << 60U;

struct Life {
  Store* store = nullptr;
  std::size_t first_partition = 0;
  std::size_t last_partition = 0;
};

std::vector<Life> lives_in(Partitioning& partitioning) {
  std::vector<Life> lives(partitioning.stores.size());
  for (std::size_t index = 0; index < partitioning.partitions.size(); ++index) {
    const auto touch = [&](int store) {
      if (store < 0 || partitioning.stores[store].home != Store::Home::workspace) return;
      store = partitioning.stores[store].lies_in.value_or(store);
      if (!lives[store].store) lives[store] = {&partitioning.stores[store], index};
      lives[store].last_partition = index;
    };
    const Partition& partition = partitioning.partitions[index];
    touch(partition.target.store);
    touch(partition.scratch);
    if (const auto* fused = std::get_if<Fused>(&partition.work)) touch(fused->summary_target.store);
    for (const Place* read : reads_of(partition)) touch(read->store);
  }
  std::erase_if(lives, [](const Life& life) { return !life.store || life.store->bytes == 0; });
  return lives;
}

/// In this order. Returns the bytes that they take.
std::size_t place_in_order(const std::vector<Life>& lives) {
  std::size_t bytes = 0;
  std::vector<Life> placed;  // by rising offset
  for (const Life& life : lives) {
    Store& store = *life.store;
    store.offset = 0;
    for (const Life& other : placed) {
      if (other.last_partition < life.first_partition ||
          other.first_partition > life.last_partition)
        continue;
      if (store.offset + store.bytes <= other.store->offset) break;
      store.offset = std::max(store.offset,
                              round_up(other.store->offset + other.store->bytes, store_alignment));
    }
    bytes = std::max(bytes, store.offset + store.bytes);
    if (bytes > most_workspace_bytes) {
      throw Error("workspace", text("needs over ", bytes, " bytes, more than can be addressed"));
    }
    const auto offset_of = [](const Life& other) { return other.store->offset; };
    placed.insert(std::ranges::upper_bound(placed, store.offset, {}, offset_of), life);
  }
  return bytes;
}

}  // namespace

void place_stores(Partitioning& partitioning) {
  std::vector<Life> lives = lives_in(partitioning);
  std::ranges::sort(lives, [](const Life& a, const Life& b) {
    return a.store->bytes != b.store->bytes ? a.store->bytes > b.store->bytes : a.store < b.store;
  });
  // No order is always the best. What lives for one partition may have been sized for the gaps that
  // the others leave, and slabs of nearly one size fit better by their lifetimes.
  std::array orders{lives, lives, lives};
  std::ranges::stable_partition(
      orders[1], [](const Life& life) { return life.first_partition < life.last_partition; });
  std::ranges::stable_sort(orders[2], std::greater{}, [](const Life& life) {
    return std::tuple(life.first_partition < life.last_partition, std::bit_width(life.store->bytes),
                      life.last_partition - life.first_partition);
  });
  partitioning.workspace_bytes = place_in_order(std::ranges::min(orders, {}, place_in_order));
  for (Store& store : partitioning.stores) {
    if (store.lies_in) store.offset = partitioning.stores[*store.lies_in].offset;
  }
}

}  // namespace voxfuse::detail
