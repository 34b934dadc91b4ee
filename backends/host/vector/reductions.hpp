// Reduces a slice along its rows or across its channels.
#pragma once

#include "host/vector/steps.hpp"
#include "kernel/summary.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

/// Whole rows of one channel, as a source for `moments_of`.
struct RowSpan {
  float* values;
  int rows;
  int pitch;
  int width;

  /// Passes each vector to one of two totals in turn, with `neutral` in the rows' padding.
  template <class Term, class Join>
  [[nodiscard]] VOXFUSE_INLINE Vec fold(Vec neutral, const Term& term, const Join& join) const {
    Vec totals[2] = {neutral, neutral};
    for_each([&](Vec x, int count) {
      const Vec joined =
          join(totals[0], count < lanes ? first_lanes(term(x), count, neutral) : term(x));
      totals[0] = totals[1];
      totals[1] = joined;
    });
    return join(totals[0], totals[1]);
  }

  /// Calls `body(vector, lanes that are voxels)`.
  template <class Body>
  VOXFUSE_INLINE void for_each(const Body& body) const {
    for (const float *row = values, *end = row + rows * pitch; row != end; row += pitch) {
      int column = 0;
      for (; column + lanes <= width; column += lanes) body(load(row + column), lanes);
      if (column < width) body(load(row + column), lesser(width - column, lanes - 1));
    }
  }

  [[nodiscard]] int count() const { return rows * width; }

  /// The mean of a few values is seldom so far from that of all that a second scan is needed.
  [[nodiscard]] float first() const {
    const int few = lesser(width, lanes);
    const Vec middle = load(values + rows / 2 * pitch + (width - few) / 2);
    return middle.all[0] + sum_of_lanes(first_lanes(middle - middle.all[0], few, 0)) / few;
  }

  void add_to(OffsetSums<float>& sums) const {
    const Vec scale = sums.scale;
    const Vec pivot = sums.scaled_pivot;
    Vec offsets = 0;
    Vec squares[2] = {0, 0};
    for_each([&](Vec x, int count) {
      const Vec offset =
          count < lanes ? first_lanes(x * scale - pivot, count, 0) : x * scale - pivot;
      const Vec added = squares[0] + offset * offset;
      offsets += offset;
      squares[0] = squares[1];
      squares[1] = added;
    });
    sums.offsets = sum_of_lanes(offsets);
    sums.squares = sum_of_lanes(squares[0] + squares[1]);
  }
};

/// Calls `body(neutral value, join)` for a sum, a max or a min.
template <class Body>
VOXFUSE_INLINE void with_join(Reducer reducer, const Body& body) {
  with_fold<VectorMachine>(reducer, [&](auto fold) {
    using Kind = decltype(fold);
    body(Kind::template start<Vec>(), [](Vec a, Vec b) { return Kind::join(a, b); });
  });
}

/// Subtracting it turns no infinity into NaN.
VOXFUSE_INLINE Vec kept_finite(Vec maximum) {
  return clamped<VectorMachine, Vec>(maximum, -largest_finite<float>(), largest_finite<float>());
}

inline Partial<float> summarise_rows(Reducer reducer, const RowSpan& span) {
  if (reducer == Reducer::moments) return moments_of<VectorMachine, float>(span);
  const bool exponentials = reducer == Reducer::exponentials;
  Partial<float> total;
  with_join(exponentials ? Reducer::max : reducer, [&](Vec neutral, auto join) {
    total.value = across_lanes(span.fold(
                                   neutral, [](Vec x) { return x; }, join),
                               join);
  });
  if (exponentials) {
    const Vec maximum = kept_finite(total.value);
    total.value = maximum.all[0];
    total.count = sum_of_lanes(span.fold(
        0, [&](Vec x) { return VectorMachine::exp(x - maximum); },
        [](Vec a, Vec b) { return a + b; }));
  }
  return total;
}

inline void reduce_voxels(const Program& program, const VectorSlice& slice) {
  for (int channel = 0; channel < slice.channels; ++channel) {
    const RowSpan span{slice.values + channel * slice.pitch, rows_of(slice), slice.row_pitch,
                       slice.extents.w};
    *program.reduced.at<Partial<float>>(slice.sample, slice.first_channel + channel,
                                        {0, 0, slice.voxel_block}) =
        summarise_rows(program.reducer, span);
  }
}

/// The same vector of all channels.
struct ChannelLine {
  float* values;
  int pitch;
  int channels;

  template <class Term, class Join>
  [[nodiscard]] VOXFUSE_INLINE Vec fold(const Term& term, const Join& join) const {
    Vec total = term(load(values));
    for (int i = 1; i < channels; ++i) total = join(total, term(load(values + i * pitch)));
    return total;
  }

  template <class Term>
  [[nodiscard]] VOXFUSE_INLINE Vec sum(const Term& term) const {
    return fold(term, [](Vec a, Vec b) { return a + b; });
  }

  [[nodiscard]] VOXFUSE_INLINE Vec finite_maximum() const {
    return kept_finite(
        fold([](Vec x) { return x; }, [](Vec a, Vec b) { return VectorMachine::max(a, b); }));
  }

  template <class Body>
  VOXFUSE_INLINE void update(const Body& body) const {
    for (int i = 0; i < channels; ++i) store(values + i * pitch, body(load(values + i * pitch)));
  }
};

/// `Reducer::exponentials` gives logsumexp.
inline void reduce_channels(const Program& program, const VectorSlice& slice) {
  const auto line = [&](int i) {
    return ChannelLine{slice.values + i, slice.pitch, slice.channels};
  };
  if (program.reducer == Reducer::exponentials) {
    update(slice.spare, length_of(slice), [&](Vec, int i) {
      const Vec maximum = line(i).finite_maximum();
      Vec total = line(i).sum([&](Vec x) { return VectorMachine::exp(x - maximum); });
      for (int lane = 0; lane < lanes; ++lane) total.all[lane] = __builtin_logf(total.all[lane]);
      return maximum + total;
    });
  } else {
    const Vec scale = program.scale.as<float>();
    with_join(program.reducer, [&](Vec /*neutral*/, auto join) {
      update(slice.spare, length_of(slice),
             [&](Vec, int i) { return scale * line(i).fold([](Vec x) { return x; }, join); });
    });
  }
  VectorSlice result = with_values(slice, slice.spare);
  result.first_channel = slice.channel_block;
  result.channels = 1;
  store_slice(result, program.reduced);
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
