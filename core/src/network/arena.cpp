#include "network/partitioning.hpp"
#include "tensor/lifetimes.hpp"

namespace voxfuse::detail {

void place_stores(Partitioning& partitioning) {
  std::vector<Store>& stores = partitioning.stores;
  std::vector<Lifetime> lives(stores.size());
  for (std::size_t index = 0; index < partitioning.partitions.size(); ++index) {
    const auto touch = [&](int store) {
      if (store < 0 || stores[store].home != Store::Home::workspace) return;
      store = stores[store].lies_in.value_or(store);
      Lifetime& life = lives[store];
      if (!life.offset) life = {stores[store].bytes, index, index, &stores[store].offset};
      life.last = index;
    };
    const Partition& partition = partitioning.partitions[index];
    touch(partition.target.store);
    touch(partition.scratch);
    if (const auto* fused = std::get_if<Fused>(&partition.work)) touch(fused->summary_target.store);
    for (const Place* read : reads_of(partition)) touch(read->store);
  }
  partitioning.workspace_bytes = place_by_lifetime(lives);
  for (Store& store : stores) {
    if (store.lies_in) store.offset = stores[*store.lies_in].offset;
  }
}

}  // namespace voxfuse::detail
