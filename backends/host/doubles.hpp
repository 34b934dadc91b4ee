// What the direct method needs in double besides its products, which are most of its time.
#pragma once

#include "host/routines.hpp"
#include "kernel/slice.hpp"

namespace voxfuse::detail::host {

/// The target and its pitches count doubles.
void stage_doubles(const Staging& staging);

/// From [phase][channel][column], where each row of cells begins at one of `row_starts`.
void interleave(const double* sums, int pitch, Index3 phases, const int* row_starts,
                const Slice<double>& slice);

/// Runs all of the program.
void finish_doubles(const Program& program, const Slice<double>& slice);

}  // namespace voxfuse::detail::host
