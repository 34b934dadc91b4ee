#include "cuda/correlation/blocks.hpp"

#include <algorithm>
#include <limits>

#include "engines/boxing.hpp"

namespace voxfuse::detail::cuda {
namespace {

constexpr int too_many_cells = 1 << 15;  // for any scratch

StagedRuns runs_along(const AxisGeometry& axis, int voxels) {
  const int reach = (axis.kernel - 1) * axis.dilation;
  const int length = voxels + reach / axis.stride;
  const std::int64_t by_phase = std::int64_t{std::min(axis.stride, reach + 1)} * length;
  const std::int64_t cells = std::min(by_phase, std::int64_t{axis.kernel} * voxels);
  return {Divider(axis.stride),
          axis.dilation,
          axis.padding,
          cells == by_phase,
          Divider(cells == by_phase ? length : voxels),
          static_cast<int>(std::min<std::int64_t>(cells, too_many_cells))};
}

bool lay_out(StagedFactor& factor, const std::array<AxisGeometry, 3>& axes, Index3 box) {
  factor.d = runs_along(axes[0], box.d);
  factor.h = runs_along(axes[1], box.h);
  factor.w = runs_along(axes[2], box.w);
  const Index3 cells{factor.d.cells, factor.h.cells, factor.w.cells};
  factor.numbering = RowMajor(cells);
  factor.cells = static_cast<int>(std::min<std::int64_t>(cells.volume(), too_many_cells));
  return factor.cells < too_many_cells;
}

}  // namespace

bool CorrelationBlocker::takes(const CorrelationProblem& problem) {
  const auto reaches_too_far = [](const AxisGeometry& axis) {
    return 2.0 * (axis.output + 64.0) * axis.stride + 1.0 * axis.kernel * axis.dilation > 1 << 30;
  };
  return problem.arithmetic == ElementType::float32 &&
         std::ranges::none_of(problem.geometry.axes, reaches_too_far);
}

CorrelationBlocker::CorrelationBlocker(const Geometry& geometry, int banks, int most_tiles)
    : input_axes_(geometry.axes), samples_(geometry.samples) {
  AxisGeometry& along_d = input_axes_[0];
  along_d.kernel = divide_up(along_d.kernel, banks);
  along_d.dilation *= banks;
  output_axes_[0] = {.kernel = banks, .padding = banks - 1};
  const Index3 kernel{along_d.kernel, geometry.kernel().h, geometry.kernel().w};
  blocks_.voxels = geometry.output();
  blocks_.voxels.d += banks - 1;
  blocks_.groups = geometry.groups;
  blocks_.out_channels = Divider(geometry.out_channels);
  blocks_.in_channels = Divider(geometry.in_channels);
  blocks_.banks = Divider(banks);
  blocks_.kernel = RowMajor(kernel);
  blocks_.plane_taps = Divider(kernel.h * kernel.w);
  blocks_.taps = static_cast<int>(kernel.volume());
  blocks_.weight_taps = static_cast<int>(geometry.kernel().volume());
  blocks_.team_taps = Divider(even_part(blocks_.taps, most_tiles, 1));
  blocks_.tap_blocks = Divider(divide_up(blocks_.taps, blocks_.team_taps.divisor()));
  most_octets_ = most_tiles / blocks_.team_taps.divisor();
}

CorrelationBlocks CorrelationBlocker::with_channels(int output_octets, int input_octets) const {
  constexpr int octet = CorrelationBlocks::octet;
  CorrelationBlocks blocks = blocks_;
  const int outs = blocks.out_channels.divisor();
  const int ins = blocks.in_channels.divisor();
  blocks.bundled = std::clamp(std::min(output_octets * octet / outs, input_octets * octet / ins), 1,
                              blocks.groups);
  const auto cut = [&](int channels, int most, StagedFactor& factor) {
    const int octets = divide_up(blocks.bundled * channels, octet);
    factor.octets = even_part(octets, most, 1);
    return Divider(divide_up(octets, factor.octets));
  };
  blocks.row_blocks = cut(outs, output_octets, blocks.outputs);
  blocks.octet_blocks = cut(ins, input_octets, blocks.inputs);
  blocks.bundles = Divider(divide_up(blocks.groups, blocks.bundled));
  return blocks;
}

bool CorrelationBlocker::set_box(CorrelationBlocks& blocks, Index3 box) const {
  const Index3 boxes = cells_of(blocks.voxels, box);
  const std::int64_t count = boxes.volume() * samples_;
  if (!lay_out(blocks.outputs, output_axes_, box) || !lay_out(blocks.inputs, input_axes_, box) ||
      count > std::numeric_limits<int>::max()) {
    return false;
  }
  blocks.box = box;
  blocks.boxes = RowMajor(boxes);
  blocks.sample_boxes = Divider(static_cast<int>(boxes.volume()));
  blocks.box_count = static_cast<int>(count);
  return true;
}

bool CorrelationBlocker::set_parts(CorrelationBlocks& blocks, std::int64_t teams, int most_boxes) {
  const std::int64_t each = std::int64_t{blocks.bundles.divisor()} * blocks.row_blocks.divisor() *
                            blocks.octet_blocks.divisor() * blocks.tap_blocks.divisor();
  // Whole multiples of the teams that are asked for, as those run together.
  const std::int64_t fewest = divide_up(blocks.box_count, most_boxes);
  blocks.parts = static_cast<int>(
      std::min<std::int64_t>(round_up(fewest * each, teams) / each, blocks.box_count));
  blocks.teams = static_cast<int>(each * blocks.parts);
  return each * blocks.parts <= std::numeric_limits<int>::max();
}

}  // namespace voxfuse::detail::cuda
