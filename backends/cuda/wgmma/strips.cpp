#include "cuda/wgmma/strips.hpp"

#include <algorithm>
#include <numeric>
#include <optional>

#include "common/text.hpp"

namespace voxfuse::detail::cuda {
namespace {

/// `unit` is the cells of a pool's window.
std::optional<Strips> strips_of_width(const Problem& problem, const Cells& cells,
                                      const RunShape& shape, Index3 unit, int width,
                                      int pitch_unit) {
  const Demands& demands = problem.demands;
  const auto& [d, h, w] = cells;
  const bool pads_zeros = problem.geometry.padding_mode == PaddingMode::zeros;
  const int count = divide_up(w.cells, width);
  const int pitch =
      round_up(width + w.span() - (count == 1 && pads_zeros ? w.shared_zeros() : 0), pitch_unit);
  const std::int64_t halo = std::int64_t{h.span()} * pitch + w.span();
  if (halo > shape.max_halo || (demands.whole_rows && count > 1)) return std::nullopt;

  int rows = divide_up(shape.length, pitch) + 1;
  int run_stride = shape.length;
  if (shape.spans) {
    rows = h.cells + h.span() - (pads_zeros ? h.shared_zeros() : 0);
  } else if (demands.whole_rows || demands.pools()) {
    if (width > shape.length) return std::nullopt;
    rows = ((shape.length - width) / pitch + 1) / unit.h * unit.h;
    run_stride = rows * pitch;
    if (rows == 0) return std::nullopt;
  }
  const double positions = ((shape.spans ? d.cells - 1.0 : 0) * rows + h.cells - 1) * pitch + width;
  if (2 * (positions + pitch) > max_extent) return std::nullopt;
  const int runs = divide_up(static_cast<int>(positions), run_stride);
  const Index3 output = problem.geometry.output();
  const Index3 step = cells.along(&CellAxis::step);
  if (1.0 * runs * count * d.cells * static_cast<double>(step.volume()) > max_extent) {
    return std::nullopt;
  }
  return Strips{
      .output = output,
      .cells = cells.along(&CellAxis::cells),
      .step = step,
      .input_step = cells.along(&CellAxis::input_step),
      .last_place = {(output.d - 1) % step.d, (output.h - 1) % step.h, (output.w - 1) % step.w},
      .spans = shape.spans,
      .pair = shape.pair,
      .width = width,
      .run_stride = run_stride,
      .run_columns = std::min(run_stride, shape.length),
      .halo = static_cast<int>(halo),
      .grid = RowMajor({1, rows, pitch}),
      .slice_grid = RowMajor({1, rows, shape.pair * pitch}),
      .origin_stride = Divider(shape.spans ? rows * pitch : pitch),
      .runs = Divider(runs),
      .strips = Divider(count)};
}

}  // namespace

std::vector<Strips> strip_choices(const Problem& problem, const Cells& cells,
                                  const RunShape& shape) {
  const Demands& demands = problem.demands;
  const bool rows_are_dense = cells.w.step == shape.pair;
  const std::optional<Index3> unit =
      window_cells({1, demands.window.h, demands.window.w}, cells.along(&CellAxis::step));
  if (!unit || (demands.whole_rows && !rows_are_dense) ||
      (shape.spans && (demands.whole_rows || demands.pools()))) {
    return {};
  }
  std::vector<Strips> choices;
  const int full = cells.w.cells;
  const auto add = [&](int width) {
    // With rows of whole sectors, such a pitch keeps each store to whole sectors too.
    const int sector = 8 / shape.pair;
    const bool may_align = width % sector == 0 && problem.geometry.output().w % 8 == 0;
    for (const int pitch_unit : {1, may_align ? sector : 1}) {
      const auto strips = strips_of_width(problem, cells, shape, *unit, width, pitch_unit);
      if (strips && std::ranges::none_of(choices, [&](const Strips& other) {
            return other.width == width &&
                   other.grid.pitch.divisor() == strips->grid.pitch.divisor();
          })) {
        choices.push_back(*strips);
      }
    }
  };
  // Widths fall by at least an eighth each time, which keeps the list short.
  for (int widest = full; widest >= 1;) {
    const int even_width = divide_up(full, divide_up(full, widest));
    widest = even_width - divide_up(even_width, 8);
    add(std::min(round_up(even_width, unit->w), full));
    // Rows of whole sectors may be worth some idle columns.
    add(std::min(round_up(even_width, std::lcm(unit->w, 8)), full));
    // Narrower strips have no less halo to stage, and shorter rows.
    if (!choices.empty() && even_width < 8) break;
  }
  return choices;
}

std::string describe(const Strips& strips) {
  return text(strips.run_columns, " cells in ", strips.strips.divisor(), " strip(s) of pitch ",
              strips.grid.pitch.divisor(), strips.spans ? ", across planes" : "");
}

}  // namespace voxfuse::detail::cuda
