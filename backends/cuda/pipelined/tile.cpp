#include "cuda/pipelined/tile.hpp"

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "engines/boxing.hpp"

namespace voxfuse::detail::cuda::pipelined {
namespace {

class TileMaker {
 public:
  TileMaker(const Geometry& geometry, const Reach& reach, int patches, bool has_channels_last)
      : cells_(cells_of(geometry.output(), geometry.output_step())),
        step_(geometry.input_step()),
        reach_(reach),
        span_{reach.last.d - reach.first.d, reach.last.h - reach.first.h,
              reach.last.w - reach.first.w},
        halo_{span_.d / step_.d, span_.h / step_.h, span_.w / step_.w},
        patches_(patches),
        has_channels_last_(has_channels_last) {}

  std::vector<Tile> all() && {
    if (std::max({halo_.d, halo_.h, halo_.w}) > most_positions) return {};
    for (int planes = 1; planes <= patches_; ++planes) {
      for (int down = 1; planes * down <= patches_; ++down) {
        if (patches_ % (planes * down) == 0) add_aligned({planes, down, patches_ / planes / down});
      }
    }
    int last_width = 0;
    for (const int widest : {96, 64, 48, 32, 24, 16}) {
      const int width = even_part(cells_.w, widest, 1);
      if (width != last_width) add_consecutive(width);
      last_width = width;
    }
    add_whole_planes();
    return std::move(tiles_);
  }

 private:
  /// More fit no scratch.
  static constexpr int most_positions = 4096;

  void add_aligned(Index3 patches) {
    const Index3 box{patches.d, 8 * patches.h, 8 * patches.w};
    if (box.d > 1 && (box.h < cells_.h || box.w < cells_.w)) return;
    Tile tile = with_grid(box);
    const int pitch = tile.grid.pitch.divisor();
    tile.group_stride = pitch;
    for (int patch = 0; patch < patches_; ++patch) {
      const Index3 at = RowMajor(patches).cell(patch);
      tile.patch_starts[patch] = (at.d * (box.h + halo_.h) + 8 * at.h) * pitch + 8 * at.w;
    }
    tile.advance = box.h * pitch;
    add(tile, divide_up(cells_.h, box.h), tile.patch_starts[patches_ - 1] + 7 * pitch + 8);
  }

  void add_consecutive(int width) {
    const Tile tile = with_grid({1, 0, width});
    const std::int64_t cells = std::int64_t{cells_.h - 1} * tile.grid.pitch.divisor() + width;
    if (cells < max_extent)
      add(tile, divide_up(static_cast<int>(cells), tile.advance), tile.advance);
  }

  void add_whole_planes() {
    const int capacity = patches_ * patch_cells;
    if (cells_.h > capacity || cells_.w > capacity) return;
    const int pitch = cells_.w + halo_.w;
    const int first = (cells_.h - 1) * pitch + cells_.w;
    const int plane = (cells_.h + halo_.h) * pitch;
    if (cells_.d == 1 || first + plane > capacity) return;
    const int planes = even_part(cells_.d, (capacity - first) / plane + 1, 1);
    add(with_grid({planes, cells_.h, cells_.w}), 1, first + (planes - 1) * plane);
  }

  /// With consecutive groups.
  [[nodiscard]] Tile with_grid(Index3 box) const {
    const int rows = box.d > 1 ? box.h + halo_.h : static_cast<int>(max_extent);
    Tile tile{.planes = box.d,
              .width = box.w,
              .grid = RowMajor({1, rows, box.w + halo_.w}),
              .group_stride = 8,
              .advance = patches_ * patch_cells,
              .input_step = step_,
              .first_offset = reach_.first};
    for (int patch = 0; patch < patches_; ++patch) tile.patch_starts[patch] = patch * patch_cells;
    return tile;
  }

  void add(Tile tile, int strip_tiles, int numbers) {
    const bool is_box = tile.planes > 1;
    const Index3 left = phases_in({is_box ? span_.d + 1 : 1, span_.h + 1, span_.w + 1}, step_);
    const std::int64_t halo_rows =
        (is_box ? std::int64_t{halo_.d} * tile.grid.rows.divisor() : 0) + halo_.h;
    const std::int64_t needed = numbers + halo_rows * tile.grid.pitch.divisor() + halo_.w;
    if (std::max({needed, left.volume()}) > most_positions) return;
    auto length = static_cast<int>(needed);
    tile.interleaves = left.w == 2 && !has_channels_last_;
    // The two remainders' stores then fall into different banks.
    while (tile.interleaves && left.d * left.h <= 4 && length * left.d * left.h % 8 != 4) ++length;
    tile.remainders = RowMajor({left.w, left.d, left.h});
    tile.grid_positions = Divider(length);
    tile.positions = length * static_cast<int>(left.volume());
    tile.strips = Divider(divide_up(cells_.w, tile.width));
    tile.strip_tiles = Divider(strip_tiles);
    const int pitch = tile.grid.pitch.divisor();
    const int most_skipped = strip_tiles > 1 ? pitch - std::gcd(tile.advance, pitch) : 0;
    const int rows =
        is_box ? cells_.h : std::min(divide_up(most_skipped + tile.advance, pitch), cells_.h);
    tile.reach = {is_box ? (tile.planes - 1) * step_.d + span_.d + 1 : 1,
                  (rows - 1) * step_.h + span_.h + 1, (tile.width - 1) * step_.w + span_.w + 1};
    tile.divide_into_runs(divide_up(cells_.d, tile.planes), 1);
    if (tile.positions <= most_positions) tiles_.push_back(tile);
  }

  Index3 cells_;
  Index3 step_;
  Reach reach_;
  Index3 span_;
  Index3 halo_;
  int patches_;
  bool has_channels_last_;
  std::vector<Tile> tiles_;
};

}  // namespace

int Tile::shift_of(Index3 offset) const {
  const Index3 from{planes > 1 ? offset.d - first_offset.d : 0, offset.h - first_offset.h,
                    offset.w - first_offset.w};
  const int remainder =
      (from.w % input_step.w * remainders.rows.divisor() + from.d % input_step.d) *
          remainders.pitch.divisor() +
      from.h % input_step.h;
  const int row = from.d / input_step.d * grid.rows.divisor() + from.h / input_step.h;
  return remainder * grid_positions.divisor() + row * grid.pitch.divisor() + from.w / input_step.w;
}

void Tile::divide_into_runs(int steps, int length) {
  run_steps = length;
  runs = Divider(divide_up(steps, length));
}

std::vector<Tile> tiles_for(const Geometry& geometry, const Reach& reach, int patches,
                            bool has_channels_last) {
  return TileMaker(geometry, reach, patches, has_channels_last).all();
}

}  // namespace voxfuse::detail::cuda::pipelined
