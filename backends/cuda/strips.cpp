#include "cuda/strips.hpp"

#include <algorithm>

#include "text.hpp"

namespace voxfuse::detail::cuda {
namespace {

int span_of(const AxisGeometry& axis) { return (axis.kernel - 1) * axis.dilation; }

int first_tap_of(const AxisGeometry& axis, bool transposed) {
  return transposed ? axis.padding - span_of(axis) : -axis.padding;
}

/// The zero columns that the end of one row and the start of the next can have in common.
int shared_zeros(const Geometry& geometry) {
  if (geometry.padding_mode != PaddingMode::zeros) return 0;
  const AxisGeometry& axis = geometry.axes[2];
  const int before = -first_tap_of(axis, geometry.transposed);
  const int after = axis.output + span_of(axis) - before - axis.input;
  return std::max(0, std::min({before, after, span_of(axis)}));
}

}  // namespace

std::string strip_refusal(const Problem& problem) {
  const Geometry& geometry = problem.geometry;
  if (problem.type != ElementType::float32) return "it takes float32 only";
  if (geometry.groups != 1) return "it takes groups = 1 only";
  if (geometry.along(&AxisGeometry::stride).volume() != 1) return "it takes stride 1 only";
  return {};
}

std::vector<Strips> strip_choices(const Problem& problem, int run_length, int max_halo) {
  const Geometry& geometry = problem.geometry;
  const Demands& demands = problem.demands;
  const auto& [d, h, w] = geometry.axes;
  std::vector<Strips> choices;
  // Widths fall by at least an eighth each time, which keeps the list short.
  for (int widest = w.output; widest >= 1;) {
    const int even_width = divide_up(w.output, divide_up(w.output, widest));
    widest = even_width - divide_up(even_width, 8);
    const int width = std::min(round_up(even_width, demands.window.w), w.output);
    const int count = divide_up(w.output, width);
    const int pitch = width + span_of(w) - (count == 1 ? shared_zeros(geometry) : 0);
    const std::int64_t halo = std::int64_t{span_of(h)} * pitch + span_of(w);
    const std::int64_t positions = std::int64_t{h.output - 1} * pitch + width;
    if (halo > max_halo || positions > max_extent || (demands.whole_rows && count > 1)) continue;
    int run_rows = divide_up(run_length, pitch) + 1;
    int run_stride = run_length;
    if (demands.whole_rows || demands.pools()) {
      if (width > run_length) continue;
      run_rows = ((run_length - width) / pitch + 1) / demands.window.h * demands.window.h;
      run_stride = run_rows * pitch;
      if (run_rows == 0) continue;
    }
    const std::int64_t runs = divide_up(positions, run_stride);
    if (runs * count * d.output > max_extent) continue;
    choices.push_back(
        {.output = geometry.output(),
         .kernel = geometry.kernel(),
         .dilation = geometry.along(&AxisGeometry::dilation),
         .first_tap = {first_tap_of(d, geometry.transposed), first_tap_of(h, geometry.transposed),
                       first_tap_of(w, geometry.transposed)},
         .width = width,
         .run_stride = run_stride,
         .run_rows = run_rows,
         .run_length = run_length,
         .halo = static_cast<int>(halo),
         .grid = RowMajor({1, run_rows, pitch}),
         .runs = Divider(static_cast<int>(runs)),
         .strips = Divider(count)});
  }
  return choices;
}

std::string describe(const Strips& strips) {
  return text(strips.run_length, " voxels, in ", strips.strips.divisor(), " strip(s) of pitch ",
              strips.grid.pitch.divisor());
}

}  // namespace voxfuse::detail::cuda
