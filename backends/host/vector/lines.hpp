// Softmax and norms along the channels of each voxel, or along whole rows.
#pragma once

#include "host/vector/reductions.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

VOXFUSE_INLINE float line_scale(const Instruction& instruction, const Partial<float>& moments) {
  if (instruction.op == Op::line_centre) return 1;
  return inverse_deviation<VectorMachine>(moments, instruction.first.as<float>());
}

inline void run_along_rows(const Instruction& instruction, const RowSpan& span) {
  const bool is_softmax = instruction.op == Op::line_softmax;
  const Partial<float> total =
      summarise_rows(is_softmax ? Reducer::exponentials : Reducer::moments, span);
  const Vec scale = is_softmax ? softmax_scale(total.count) : line_scale(instruction, total);
  update(span.values, span.rows * span.pitch, [&](Vec x, int) {
    return (is_softmax ? VectorMachine::exp(x - total.value) : (x - total.value) - total.drift) *
           scale;
  });
}

/// One lane of a `ChannelLine`, as a source for `moments_of`.
struct LaneLine {
  const ChannelLine& line;
  int lane;

  [[nodiscard]] float first() const { return line.values[line.channels / 2 * line.pitch + lane]; }

  template <class Body>
  void for_each(const Body& body) const {
    for (int i = 0; i < line.channels; ++i) body(line.values[i * line.pitch + lane]);
  }
};

/// Of the first `voxels` lanes. Those whose squares leave the range of float go one by one.
inline void normalise_channels(const Instruction& instruction, const ChannelLine& line,
                               int voxels) {
  using Range = SquareRange<float>;
  const bool centres = instruction.op == Op::line_centre;
  const Vec share = 1.0F / line.channels;
  const Vec first = load(line.values);
  Vec pivot = first + share * line.sum([&](Vec x) { return x - first; });
  Vec drift = share * line.sum([&](Vec x) { return x - pivot; });
  const Vec variance = share * line.sum([&](Vec x) {
    const Vec offset = (x - pivot) - drift;
    return offset * offset;
  }) + (centres ? 1 : instruction.first.as<float>());
  Vec deviation = variance;
  for (int lane = 0; lane < lanes; ++lane)
    deviation.all[lane] = __builtin_sqrtf(variance.all[lane]);
  Vec scale = centres ? 1 : 1 / deviation;
  const Vec unsound =
      if_less(Range::outweighing_eps, variance, if_less(variance, Range::huge, 0, 1), 1);
  if (sum_of_lanes(first_lanes(unsound, voxels, 0)) != 0) {
    for (int lane = 0; lane < lesser(voxels, lanes); ++lane) {
      const Partial<float> moments = moments_of<VectorMachine, float>(LaneLine{line, lane});
      pivot.all[lane] = moments.value;
      drift.all[lane] = moments.drift;
      scale.all[lane] = line_scale(instruction, moments);
    }
  }
  line.update([&](Vec x) { return ((x - pivot) - drift) * scale; });
}

inline void softmax_channels(const ChannelLine& line) {
  const Vec maximum = line.finite_maximum();
  line.update([&](Vec x) { return VectorMachine::exp(x - maximum); });
  const Vec scale = softmax_scale(line.sum([](Vec x) { return x; }));
  line.update([&](Vec x) { return x * scale; });
}

inline void run_on_lines(const Instruction& instruction, const VectorSlice& slice) {
  const int width = slice.extents.w;
  const int rows = instruction.joins_rows ? rows_of(slice) : 1;
  for (int row = 0; row < rows_of(slice); row += rows) {
    float* const first = slice.values + row * slice.row_pitch;
    if (instruction.along_row) {
      for (int channel = 0; channel < slice.channels; ++channel) {
        run_along_rows(instruction, {first + channel * slice.pitch, rows, slice.row_pitch, width});
      }
      continue;
    }
    for (int column = 0; column < width; column += lanes) {
      const ChannelLine line{first + column, slice.pitch, slice.channels};
      instruction.op == Op::line_softmax ? softmax_channels(line)
                                         : normalise_channels(instruction, line, width - column);
    }
  }
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
