#include "host/staged_tile.hpp"

#include <algorithm>
#include <utility>

namespace voxfuse::detail::host {
namespace {

/// Kept so far within int that the width of a tile can be added.
int coordinate(int cell, int step, int offset) {
  constexpr std::int64_t farthest = INT32_MAX - 4 * scratch_floats;
  return static_cast<int>(std::clamp(std::int64_t{cell} * step + offset, -farthest, farthest));
}

/// Each run takes its own length, or `pitch` if that is given.
const std::int64_t* list_offsets(const StagedAxis& axis, int first_cell, int extent,
                                 std::int64_t stride, PaddingMode mode, ScratchCursor& scratch,
                                 int pitch = 0) {
  auto* const offsets =
      scratch.take<std::int64_t>(pitch > 0 ? pitch * std::ssize(axis.runs) : axis.length);
  std::int64_t* next = offsets;
  for (const StagedAxis::Run& run : axis.runs) {
    for (int i = 0; i < std::max(run.length, pitch); ++i) {
      const int position = coordinate(first_cell + i, axis.step, run.origin);
      const int source = source_of(std::min(position, axis.last), extent, mode);
      *next++ = source < 0 ? in_zero_padding : source * stride;
    }
  }
  return offsets;
}

/// The first coordinate that is staged, and how many follow it within the input.
std::pair<int, int> span_of(const StagedAxis& axis, int first_cell, int extent) {
  const int first = std::max(coordinate(first_cell, axis.step, axis.runs.front().origin), 0);
  int last = 0;
  for (const StagedAxis::Run& run : axis.runs) {
    last = std::max(last, coordinate(first_cell + run.length - 1, axis.step, run.origin));
  }
  return {first, std::max(std::min(last + 1, extent) - first, 0)};
}

}  // namespace

StagedAxis::StagedAxis(std::span<const int> offsets, int step, int cells, bool shares_runs)
    : step(step), cells(cells) {
  for (const int offset : offsets) {
    const auto reaches = [&](const Run& run) {
      const std::int64_t distance = std::int64_t{offset} - run.origin;
      return distance % step == 0 && distance / step <= run.length;
    };
    const auto run = shares_runs ? std::ranges::find_if(runs, reaches) : runs.end();
    if (run == runs.end()) {
      runs.push_back({offset, cells});
    } else {
      run->length = (offset - run->origin) / step + cells;
    }
  }
  for (const Run& run : runs) {
    length += run.length;
    longest = std::max(longest, run.length);
  }
}

Division StagedAxis::find(int offset) const {
  const auto run = std::ranges::find_if(runs, [&](const Run& candidate) {
    const std::int64_t distance = std::int64_t{offset} - candidate.origin;
    return distance >= 0 && distance % step == 0 && distance / step + cells <= candidate.length;
  });
  return {static_cast<int>(run - runs.begin()), (offset - run->origin) / step};
}

int StagedAxis::index_of(int offset) const {
  auto [run, index] = find(offset);
  while (run-- > 0) index += runs[run].length;
  return index;
}

StagedShape::StagedShape(const StagedAxis& d, const StagedAxis& h, const StagedAxis& w,
                         int row_unit)
    : planes(d.length),
      rows(h.length),
      runs(static_cast<int>(w.runs.size())),
      run_length(w.longest),
      row_pitch(round_up(w.longest, row_unit)),
      step(w.step) {}

bool StagedShape::fits() const {
  return static_cast<double>(planes) * static_cast<double>(rows) * runs * row_pitch <
         scratch_floats;
}

std::int64_t StagedShape::floats(int channels) const {
  const std::int64_t tables = 2 * (planes + rows + runs * run_length) + runs + 4 * line_floats;
  return std::int64_t{channels} * channel_pitch() + tables;
}

int StagedTile::offset_of(Index3 tap) const {
  const auto [run, column] = w.find(tap.w);
  return run * shape.run_pitch() + d.index_of(tap.d) * shape.plane_pitch() +
         h.index_of(tap.h) * shape.row_pitch + column;
}

Staging StagedTile::locate(const Loader& input, Index3 first_cell, int channels,
                           ScratchCursor& scratch) const {
  const TensorRef& tensor = input.tensor;
  int* const run_starts = scratch.take<int>(shape.runs);
  for (int run = 0; run < shape.runs; ++run) {
    run_starts[run] = coordinate(first_cell.w, w.step, w.runs[run].origin);
  }
  return {.tensor = tensor,
          .first = 0,
          .channels = 0,
          .prologue = nullptr,
          .planes = list_offsets(d, first_cell.d, input.extents.d, tensor.d, input.mode, scratch),
          .rows = list_offsets(h, first_cell.h, input.extents.h, tensor.h, input.mode, scratch),
          .columns = list_offsets(w, first_cell.w, input.extents.w, tensor.w, input.mode, scratch,
                                  shape.run_length),
          .plane_count = static_cast<int>(shape.planes),
          .row_count = static_cast<int>(shape.rows),
          .run_count = shape.runs,
          .run_length = shape.run_length,
          .run_starts = run_starts,
          .step = w.step,
          .input_width = input.extents.w,
          .pads_with_zeros = input.mode == PaddingMode::zeros,
          .target = scratch.take<float>(std::int64_t{channels} * shape.channel_pitch()),
          .row_pitch = shape.row_pitch,
          .channel_pitch = shape.channel_pitch()};
}

void StagedTile::prefetch(const Loader& input, int sample, Index3 first_cell, int first_channel,
                          int channels, Prefetcher& prefetcher) const {
  const auto [plane, planes] = span_of(d, first_cell.d, input.extents.d);
  const auto [row, rows] = span_of(h, first_cell.h, input.extents.h);
  const auto [column, columns] = span_of(w, first_cell.w, input.extents.w);
  // Wide strides and dilations skip most of that box.
  if (planes > d.length || rows > h.length || columns > line_floats * w.length) return;
  prefetcher.add(input.tensor, sample, first_channel, channels, {plane, row, column},
                 {planes, rows, columns});
}

}  // namespace voxfuse::detail::host
