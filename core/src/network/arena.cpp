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
  std::size_t first_stage = 0;
  std::size_t last_stage = 0;
};

std::vector<Life> lives_in(Cut& cut) {
  std::vector<Life> lives(cut.stores.size());
  for (std::size_t index = 0; index < cut.stages.size(); ++index) {
    const auto touch = [&](int store) {
      if (store < 0 || cut.stores[store].home != Store::Home::workspace) return;
      store = cut.stores[store].lies_in.value_or(store);
      if (!lives[store].store) lives[store] = {&cut.stores[store], index};
      lives[store].last_stage = index;
    };
    const Stage& stage = cut.stages[index];
    touch(stage.target.store);
    touch(stage.scratch);
    if (const auto* fused = std::get_if<Fused>(&stage.work)) touch(fused->summary_target.store);
    for (const Place* read : reads_of(stage)) touch(read->store);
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
      if (other.last_stage < life.first_stage || other.first_stage > life.last_stage) continue;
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

void place_stores(Cut& cut) {
  std::vector<Life> lives = lives_in(cut);
  std::ranges::sort(lives, [](const Life& a, const Life& b) {
    return a.store->bytes != b.store->bytes ? a.store->bytes > b.store->bytes : a.store < b.store;
  });
  // No order is always the best. What lives for one stage may have been sized for the gaps that
  // the others leave, and slabs of nearly one size fit better by their lifetimes.
  std::array orders{lives, lives, lives};
  std::ranges::stable_partition(
      orders[1], [](const Life& life) { return life.first_stage < life.last_stage; });
  std::ranges::stable_sort(orders[2], std::greater{}, [](const Life& life) {
    return std::tuple(life.first_stage < life.last_stage, std::bit_width(life.store->bytes),
                      life.last_stage - life.first_stage);
  });
  cut.workspace_bytes = place_in_order(std::ranges::min(orders, {}, place_in_order));
  for (Store& store : cut.stores) {
    if (store.lies_in) store.offset = cut.stores[*store.lies_in].offset;
  }
}

}  // namespace voxfuse::detail
