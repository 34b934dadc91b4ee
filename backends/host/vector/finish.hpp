// The end of every pass on a CPU. Between two lines, a band of channels goes through all steps,
// the store, the pool and the reduction while it is in the first cache.
#pragma once

#include "host/vector/lines.hpp"
#include "host/vector/phases.hpp"
#include "host/vector/pools.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

inline int band_channels(const Program& program, const Block& block, const TensorRef* source) {
  bool transposes =
      moves_by_channels(program.store, block) || (source && moves_by_channels(*source, block));
  for (int step = 0; step < program.steps; ++step) {
    transposes = transposes || moves_by_channels(program.instructions[step].operand, block);
  }
  constexpr int cached_values = 2048;
  return transposes ? lanes : greater(lesser(cached_values / block.pitch, lanes), 1);
}

inline void load_parts(const Block& band, const TensorRef& source, int parts) {
  Block part = band;
  part.sample *= parts;
  load_block(part, source);
  part.values = band.spare;
  for (int i = 1; i < parts; ++i) {
    ++part.sample;
    load_block(part, source);
    update(band, [&](Vec x, int offset) { return x + load(part.values + offset); });
  }
}

inline void finish(const Program& program, const Block& block, const Source& source) {
  const int band_size = band_channels(program, block, source.tensor);
  for (int first = 0;;) {
    int end = first;
    while (end < program.steps && !is_line(program.instructions[end].op)) ++end;
    const bool fills = first == 0 && (source.tensor || source.sums.values);
    // Where no step needs the whole block, all bands take the same place in the cache.
    const bool reuses = fills && end == program.steps && program.across != Across::channels;
    for (int channel = 0; channel < block.channels; channel += band_size) {
      Block band = with_values(block, block.values + (reuses ? 0 : channel * block.pitch));
      band.first_channel += channel;
      band.channels = lesser(band_size, block.channels - channel);
      if (fills && source.tensor) load_parts(band, *source.tensor, source.parts);
      if (fills && !source.tensor) interleave(source.sums, channel, band);
      for (int step = first; step < end; ++step) run_step(program.instructions[step], band);
      if (end < program.steps) continue;
      if (program.store.data) store_block(band, program.store);
      if (program.pooling.target.data) pool_block(program.pooling, band);
      if (program.across == Across::voxels) reduce_voxels(program, band);
    }
    if (end == program.steps) break;
    run_on_lines(program.instructions[end], block);
    first = end + 1;
  }
  if (program.across == Across::channels) reduce_channels(program, block);
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
