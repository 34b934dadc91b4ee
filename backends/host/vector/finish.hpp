// The end of every pass on a CPU. Between two lines, a band of channels goes through all steps,
// the store, the pool and the reduction while it is in the first cache.
#pragma once

#include "host/vector/lines.hpp"
#include "host/vector/phases.hpp"
#include "host/vector/pools.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

inline int band_channels(const Program& program, const VectorSlice& slice,
                         const TensorRef* source) {
  bool transposes =
      moves_by_channels(program.store, slice) || (source && moves_by_channels(*source, slice));
  for (int step = 0; step < program.steps; ++step) {
    transposes = transposes || moves_by_channels(program.instructions[step].operand, slice);
  }
  constexpr int cached_values = 2048;
  return transposes ? lanes : greater(lesser(cached_values / slice.pitch, lanes), 1);
}

inline void load_parts(const VectorSlice& band, const TensorRef& source, int parts) {
  VectorSlice part = band;
  part.sample *= parts;
  load_slice(part, source);
  part.values = band.spare;
  for (int i = 1; i < parts; ++i) {
    ++part.sample;
    load_slice(part, source);
    update(band, [&](Vec x, int offset) { return x + load(part.values + offset); });
  }
}

inline void finish(const Program& program, const VectorSlice& slice, const Source& source) {
  const int band_size = band_channels(program, slice, source.tensor);
  for (int first = 0;;) {
    int end = first;
    while (end < program.steps && !is_line(program.instructions[end].op)) ++end;
    const bool fills = first == 0 && (source.tensor || source.sums.values);
    // Where no step needs the whole slice, all bands take the same place in the cache.
    const bool reuses = fills && end == program.steps && program.across != Across::channels;
    for (int channel = 0; channel < slice.channels; channel += band_size) {
      VectorSlice band = with_values(slice, slice.values + (reuses ? 0 : channel * slice.pitch));
      band.first_channel += channel;
      band.channels = lesser(band_size, slice.channels - channel);
      if (fills && source.tensor) load_parts(band, *source.tensor, source.parts);
      if (fills && !source.tensor) interleave(source.sums, channel, band);
      for (int step = first; step < end; ++step) run_step(program.instructions[step], band);
      if (end < program.steps) continue;
      if (program.store.data) store_slice(band, program.store);
      if (program.pooling.target.data) pool_slice(program.pooling, band);
      if (program.across == Across::voxels) reduce_voxels(program, band);
    }
    if (end == program.steps) break;
    run_on_lines(program.instructions[end], slice);
    first = end + 1;
  }
  if (program.across == Across::channels) reduce_channels(program, slice);
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
