// Stores a slice to a tensor whose channels are neighbours. Four threads share a voxel and take
// four channels each, so that together they write whole sectors.
#pragma once

#include "kernel/slice.hpp"
#include "kernel/storage.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail {

template <class T>
KOKKOS_FORCEINLINE_FUNCTION bool stores_by_channels(const TensorRef& target,
                                                    const Slice<T>& slice) {
  return target.c == 1 && slice.channels > 4;
}

template <class M, class Team, class T>
KOKKOS_FORCEINLINE_FUNCTION void store_channels(const Team& team, const TensorRef& target,
                                                const Slice<T>& slice) {
  // More threads on one voxel would meet in the same banks of the slice.
  constexpr int voxel_threads = M::on_host ? 1 : 4;
  for_each_item<M>(team, voxel_threads * slice.run.columns, [&](unsigned item) {
    const auto column = static_cast<int>(item / voxel_threads);
    const Index3 cell = slice.run.cell(column);
    if (!slice.run.holds(cell)) return;
    const std::int64_t offset = stride_times(slice.sample, target.n) + slice.first_channel +
                                target.offset(slice.run.voxel(cell));
    with_storage<T>(target.storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
      using Four = Packet<Element, 4>;
      Element* const voxel = static_cast<Element*>(target.data) + offset;
      const int in_packets = Four::fits(voxel) ? slice.channels - 3 : 0;
      VOXFUSE_KEEP_LOOP
      for (auto row = static_cast<int>(item % voxel_threads * 4); row < slice.channels;
           row += 4 * voxel_threads) {
        T values[4];
        VOXFUSE_UNROLL
        for (int i = 0; i < 4; ++i) values[i] = *slice.at(row + i, column);
        if (row < in_packets) {
          M::store(voxel + row, Four::template pack<M>(values));
          continue;
        }
        VOXFUSE_UNROLL
        for (int i = 0; i < 4; ++i) {
          if (row + i < slice.channels) voxel[row + i] = narrow<M, Element>(values[i]);
        }
      }
    });
  });
}

}  // namespace voxfuse::detail
