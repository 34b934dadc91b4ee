#include "host/direct_method.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "host/doubles.hpp"
#include "host/weights.hpp"

namespace voxfuse::detail::host {

DirectMethod::DirectMethod(const Geometry& geometry, const Routines& routines, DirectTiling tiling)
    : geometry_(geometry),
      routines_(routines),
      tiling_(std::move(tiling)),
      phases_(phases_of(geometry)) {
  for (Phase& phase : phases_) {
    if (tiling_.slides) {
      std::ranges::sort(phase, {}, [](const Tap& tap) {
        return std::tuple(tap.offset.d, tap.offset.w, tap.offset.h);
      });
    }
    std::vector<int>& offsets = term_offsets_.emplace_back();
    for (int channel = 0; channel < std::min(tiling_.stage_channels, geometry.in_channels);
         ++channel) {
      for (const Tap& tap : phase) {
        offsets.push_back(channel * tiling_.tile.shape.channel_pitch() +
                          tiling_.tile.offset_of(tap.offset));
      }
    }
    row_weights_ += std::ssize(phase) * geometry.in_channels;
  }
}

/// Calls `stage(first input channel, count)` before the shares that read those channels.
template <class Stage, class Multiply>
void DirectMethod::for_each_share(int first_channel, int channels, const Stage& stage,
                                  const Multiply& multiply) const {
  const int in_channels = geometry_.in_channels;
  const int rows = std::min(channels, geometry_.out_channels);
  const int first_group = first_channel / geometry_.out_channels;
  const int stage_groups = std::max(tiling_.stage_channels / in_channels, 1);
  for (int done = 0; done < channels / rows; done += stage_groups) {
    const int groups = std::min(stage_groups, channels / rows - done);
    for (int input = 0; input < in_channels; input += tiling_.stage_channels) {
      const int inputs = std::min(tiling_.stage_channels, in_channels - input);
      stage((first_group + done) * in_channels + input, groups * inputs);
      for (int i = 0; i < groups; ++i) {
        for (int phase = 0; phase < std::ssize(phases_); ++phase) {
          multiply(Share{first_group + done + i, (done + i) * rows, rows, input, inputs, i * inputs,
                         phase});
        }
      }
    }
  }
}

std::size_t DirectMethod::weight_count() const {
  return static_cast<std::size_t>(row_weights_) * geometry_.groups * geometry_.out_channels;
}

template <class T, class Given>
void DirectMethod::pack(int block, const Given* weights, std::byte* target) const {
  const std::int64_t row_stride = geometry_.weight_index(0, 1, 0, {});
  const int first = tiling_.channels.first(block);
  target += first * row_weights_ * sizeof(T);
  std::vector<std::int64_t> indices;
  const auto pack_share = [&](const Share& share) {
    indices.clear();
    for (int input = 0; input < share.inputs; ++input) {
      for (const Tap& tap : phases_[share.phase]) {
        indices.push_back(geometry_.weight_index(share.group, first % geometry_.out_channels,
                                                 share.first_input + input, tap.kernel_index));
      }
    }
    pack_product<T>(target, routines_, share.rows, static_cast<int>(indices.size()), direct_chain,
                    [&](int row, int term) { return weights[indices[term] + row * row_stride]; });
  };
  for_each_share(
      first, tiling_.channels.channels(block), [](int, int) {}, pack_share);
}

template void DirectMethod::pack<float>(int, const float*, std::byte*) const;
template void DirectMethod::pack<float>(int, const double*, std::byte*) const;
template void DirectMethod::pack<double>(int, const double*, std::byte*) const;

template <class T>
ProductOf<T> DirectMethod::product_of(const Share& share, const T* staged,
                                      std::int64_t channel_pitch, const Cover& cover,
                                      const T* weights, T* sums, int pitch, int phase_pitch) const {
  return {.inputs = staged + share.first_staged * channel_pitch,
          .starts = cover.starts,
          .vectors = cover.vectors,
          .offsets = term_offsets_[share.phase].data(),
          .terms = share.inputs * static_cast<int>(phases_[share.phase].size()),
          .chain = direct_chain,
          .weights = weights,
          .rows = share.rows,
          .sums = sums + (share.phase * phase_pitch + share.first_row * pitch),
          .pitch = pitch,
          .adds = share.first_input > 0};
}

PhaseSums DirectMethod::compute(const Loader& input, const float* weights, const Program& program,
                                const VectorSlice& slice, const VectorSlice* next,
                                ScratchCursor scratch) const {
  const StagedShape& shape = tiling_.tile.shape;
  const Index3 phases = geometry_.phase_counts();
  const Index3 cells = cells_of(slice.extents, phases);
  Staging staging =
      tiling_.tile.locate(input, cells_of(slice.origin, phases), tiling_.stage_channels, scratch);
  const Cover cover(scratch, cells, shape.plane_pitch(), shape.row_pitch, routines_.lanes);
  const bool slides = tiling_.slides && cells.h >= fewest_sliding_rows;
  const bool in_place = slides || (phases_.size() == 1 && cover.aligns_rows);
  const int pitch =
      in_place ? slice.pitch : static_cast<int>(odd_lines(cover.vectors * routines_.lanes));
  const int phase_pitch = slice.channels * pitch;
  float* const sums = in_place ? slice.values : scratch.take<float>(phases.volume() * phase_pitch);

  weights += slice.first_channel * row_weights_;
  const auto inputs_of = [&](const VectorSlice& of) {
    const int first = of.first_channel / geometry_.out_channels * geometry_.in_channels;
    return std::pair(first, divide_up(of.channels, geometry_.out_channels) * geometry_.in_channels);
  };
  const int first_input = inputs_of(slice).first;
  const int input_count = inputs_of(slice).second;
  const double input_work =
      static_cast<double>(row_weights_) * slice.channels * cover.vectors / input_count;
  Prefetcher prefetcher;
  const auto stage = [&](int first, int count) {
    aim(staging, input, slice.sample, first, count);
    routines_.stage(staging);

    prefetcher.clear();
    const auto fetch = [&](const VectorSlice& of, int from, int left) {
      const bool at_once = has_channels_last(input.tensor);  // all channels share their lines
      if (at_once && &of == &slice) return;
      tiling_.tile.prefetch(input, of.sample, cells_of(of.origin, phases), from,
                            at_once ? left : std::min(left, tiling_.stage_channels), prefetcher);
    };
    const int done = first + count - first_input;
    if (done < input_count) {
      fetch(slice, first + count, input_count - done);
    } else if (next) {
      fetch(*next, inputs_of(*next).first, inputs_of(*next).second);
    }
    const auto rows_after = [&](int inputs) {
      if (has_channels_last(program.store)) return inputs == input_count ? slice.channels : 0;
      return static_cast<int>(std::int64_t{slice.channels} * inputs / input_count);
    };
    prefetch_tail(program, slice, rows_after(done - count),
                  rows_after(done) - rows_after(done - count), prefetcher);
    prefetcher.spread_over(input_work * count);
  };
  for_each_share(slice.first_channel, slice.channels, stage, [&](const Share& share) {
    const Product product = product_of<float>(share, staging.target, staging.channel_pitch, cover,
                                              weights, sums, pitch, phase_pitch);
    if (slides) {
      routines_.slide({product.inputs, shape.row_pitch, shape.plane_pitch(), product.offsets,
                       product.terms, geometry_.kernel().h, weights},
                      slice, share.first_row, prefetcher);
    } else {
      routines_.multiply(product, prefetcher);
    }
    weights += std::int64_t{share.rows} * product.terms;
  });
  return {in_place ? nullptr : sums, pitch, phase_pitch, phases, cover.row_starts, cells.h};
}

void DirectMethod::compute(const Loader& input, const double* weights, const Slice<double>& slice,
                           ScratchCursor scratch) const {
  const StagedShape& shape = tiling_.tile.shape;
  const int lanes = routines_.lanes / 2;
  const Index3 phases = geometry_.phase_counts();
  const Index3 cells = cells_of(slice.run.extents, phases);
  Staging staging = tiling_.tile.locate(input, cells_of(slice.run.origin, phases),
                                        2 * tiling_.stage_channels, scratch);
  const Cover cover(scratch, cells, shape.plane_pitch(), shape.row_pitch, lanes);
  const auto pitch = static_cast<int>(odd_lines(cover.vectors * lanes));
  const int phase_pitch = slice.channels * pitch;
  auto* const sums = scratch.take<double>(phases.volume() * phase_pitch);
  const auto* const staged = reinterpret_cast<const double*>(staging.target);

  weights += slice.first_channel * row_weights_;
  Prefetcher idle;
  const auto stage = [&](int first, int count) {
    aim(staging, input, slice.sample, first, count);
    stage_doubles(staging);
  };
  for_each_share(slice.first_channel, slice.channels, stage, [&](const Share& share) {
    const ProductOf<double> product =
        product_of(share, staged, staging.channel_pitch, cover, weights, sums, pitch, phase_pitch);
    routines_.multiply_doubles(product, idle);
    weights += std::int64_t{share.rows} * product.terms;
  });
  interleave(sums, pitch, phases, cover.row_starts, slice);
}

}  // namespace voxfuse::detail::host
