#include "cuda/wgmma/jobs.hpp"

#include <algorithm>

#include "kernel/indexing.hpp"

namespace voxfuse::detail::cuda {
namespace {

bool reads_plane(const Cells& cells, const BlockSlice& slice, int plane) {
  return cells.d.tap(slice.place.d, plane) != CellAxis::no_tap;
}

void add_wide_lines(std::vector<InputLine>& lines, const Cells& cells, int channels, int plane) {
  for (const int h_residue : cells.h.residues) {
    for (int fresh = 0; fresh < channels; fresh += line_slots) {
      // The residues along w share their sectors of memory, so they should share a stage.
      for (const int w_residue : cells.w.residues) {
        InputLine& line = lines.emplace_back(InputLine{h_residue, w_residue});
        for (int slot = 0; slot < line_slots; ++slot) {
          const int channel = std::min(fresh, channels - line_slots) + slot;
          line.slots[slot] = {plane, channel < fresh ? -1 : channel};
        }
      }
    }
  }
}

void add_narrow_lines(std::vector<InputLine>& lines, const Cells& cells, int channels,
                      const std::vector<int>& planes) {
  const int slots = static_cast<int>(planes.size()) * channels;
  for (int first = 0; first < slots; first += line_slots) {
    for (const int h_residue : cells.h.residues) {
      for (const int w_residue : cells.w.residues) {
        InputLine& line = lines.emplace_back(InputLine{h_residue, w_residue});
        for (int slot = first; slot < std::min(first + line_slots, slots); ++slot) {
          line.slots[slot - first] = {planes[slot / channels], slot % channels};
        }
      }
    }
  }
}

}  // namespace

std::vector<RowBlock> row_blocks(const Cells& cells, int out_channels, const RowChoice& choice) {
  const Index3 places{cells.d.places, cells.h.places, divide_up(cells.w.places, choice.pair)};
  const RowMajor grid(places);
  const auto place_count = static_cast<int>(places.volume());
  const int chunk = choice.block_parts * choice.slice_channels();
  std::vector<RowBlock> blocks;
  for (int first = 0; first < out_channels; first += chunk) {
    const int parts = divide_up(std::min(chunk, out_channels - first), choice.slice_channels());
    const int block_places =
        block_rows / choice.slice_rows / (choice.fills_block ? parts : choice.block_parts);
    for (int place = 0; place < place_count; ++place) {
      if (place % block_places == 0) blocks.emplace_back();
      for (int part = 0; part < parts; ++part) {
        blocks.back().push_back({grid.cell(place), place, first + part * choice.slice_channels()});
      }
    }
  }
  return blocks;
}

std::vector<InputLine> input_lines(const Cells& cells, int in_channels, const RowChoice& choice,
                                   std::span<const RowBlock> blocks) {
  std::vector<int> planes;
  for (int plane = 0; plane < std::ssize(cells.d.offsets); ++plane) {
    const auto reads = [&](const BlockSlice& slice) { return reads_plane(cells, slice, plane); };
    if (std::ranges::any_of(
            blocks, [&](const RowBlock& block) { return std::ranges::any_of(block, reads); })) {
      planes.push_back(plane);
    }
  }
  // Places with no taps still get a line, so that every job has a stage.
  if (planes.empty()) planes.push_back(0);
  std::vector<InputLine> lines;
  if (choice.narrow) {
    add_narrow_lines(lines, cells, in_channels, planes);
  } else {
    for (const int plane : planes) add_wide_lines(lines, cells, in_channels, plane);
  }
  return lines;
}

std::vector<LineTap> line_taps(const Cells& cells, const RowChoice& choice, const RowBlock& block,
                               const InputLine& line) {
  std::vector<Index3> readers;
  for (const BlockSlice& slice : block) {
    if (std::ranges::none_of(line.slots, [&](const LineSlot& slot) {
          return slot.channel >= 0 && reads_plane(cells, slice, slot.plane);
        })) {
      continue;
    }
    for (int w = slice.place.w; w < std::min(slice.place.w + choice.pair, cells.w.places); ++w) {
      readers.push_back({0, slice.place.h, w});
    }
  }
  std::vector<LineTap> taps;
  for (int h = 0; h < std::ssize(cells.h.offsets); ++h) {
    if (cells.h.residue(h) != line.h_residue) continue;
    for (int w = 0; w < std::ssize(cells.w.offsets); ++w) {
      if (cells.w.residue(w) == line.w_residue && std::ranges::any_of(readers, [&](Index3 place) {
            return cells.h.tap(place.h, h) != CellAxis::no_tap &&
                   cells.w.tap(place.w, w) != CellAxis::no_tap;
          })) {
        taps.push_back({h, w});
      }
    }
  }
  return taps;
}

}  // namespace voxfuse::detail::cuda
