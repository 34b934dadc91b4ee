// Turns the sums of all phases, whose vectors may run on from row to row, into a slice.
#pragma once

#include "host/vector/vec.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

VOXFUSE_INLINE void interleave_row(const float* sums, int phases, int phase_pitch, float* row,
                                   int width) {
  if (phases == 1) {
    for (int column = 0; column < width; column += lanes) store(row + column, load(sums + column));
  } else if (phases == 2) {
    for (int column = 0; column < width; column += 2 * lanes, sums += lanes) {
      const Vec even = load(sums);
      const Vec odd = load(sums + phase_pitch);
      store(row + column, zip<0>(even, odd));
      if (column + lanes < width) store(row + column + lanes, zip<1>(even, odd));
    }
  } else {
    for (int phase = 0; phase < phases; ++phase) {
      const float* next = sums + phase * phase_pitch;
      for (int column = phase; column < width; column += phases) row[column] = *next++;
    }
  }
}

inline void interleave(const PhaseSums& shared, int first_row, const VectorSlice& band) {
  const PhaseSums sums = shared;  // these two no store can alias
  const VectorSlice slice = band;
  const Index3 phases = sums.phases;
  const Index3 extents = slice.extents;
  for (int channel = 0; channel < slice.channels; ++channel) {
    for (int d = 0; d < extents.d; ++d) {
      const int* const starts = sums.row_starts + d / phases.d * sums.plane_rows;
      float* const plane = slice.values + (channel * slice.pitch + d * extents.h * slice.row_pitch);
      for (int phase_h = 0; phase_h < phases.h; ++phase_h) {
        const int phase = (d % phases.d * phases.h + phase_h) * phases.w;
        const float* const first =
            sums.values + (phase * sums.phase_pitch + (first_row + channel) * sums.pitch);
        for (int h = phase_h, cell = 0; h < extents.h; h += phases.h, ++cell) {
          interleave_row(first + starts[cell], phases.w, sums.phase_pitch,
                         plane + h * slice.row_pitch, extents.w);
        }
      }
    }
  }
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
