#include <algorithm>
#include <iomanip>
#include <set>

#include "plan/planner.hpp"
#include "text.hpp"

namespace voxfuse::detail {
namespace {

std::string size_text(std::size_t bytes) {
  if (bytes < 10'000) return text(bytes, " bytes");
  const bool in_megabytes = bytes >= 1'000'000;
  return text(std::fixed, std::setprecision(1),
              static_cast<double>(bytes) / (in_megabytes ? 1e6 : 1e3),
              in_megabytes ? " MB" : " kB");
}

std::string triple_text(Index3 index) { return to_string(Triple(index.d, index.h, index.w)); }

std::string layer_text(const Geometry& geometry) {
  return text(geometry.transposed ? "conv_transpose3d " : "conv3d ",
              geometry.groups * geometry.in_channels, " -> ",
              geometry.groups * geometry.out_channels, " channels, kernel ",
              triple_text(geometry.kernel()), ", stride ",
              triple_text(geometry.along(&AxisGeometry::stride)), ", dilation ",
              triple_text(geometry.along(&AxisGeometry::dilation)), ", groups ", geometry.groups);
}

std::string pass_text(const Schedule& schedule, const Pass& pass) {
  // In the order of Pass::work.
  std::string line = std::array{"convolve", "load", "merge partials", "window"}[pass.work.index()];
  const auto target = [&](const Use& use) {
    return schedule.buffers[use.buffer].home == Buffer::Home::output ? "output" : "workspace";
  };
  for (const PlannedStep& step : pass.steps) line += " | " + step.label;
  if (pass.store) line += text(" | store to ", target(pass.store));
  if (pass.reduced) line += text(" | ", pass.reduction, " to ", target(pass.reduced));

  std::set<int> read{pass.source.buffer};
  for (const PlannedStep& step : pass.steps) read.insert(step.operand.buffer);
  const auto bytes = [&](const std::set<int>& buffers) {
    std::size_t total = 0;
    for (const int buffer : buffers) total += buffer < 0 ? 0 : schedule.buffers[buffer].bytes();
    return size_text(total);
  };
  return text(line, " (reads ", bytes(read), ", writes ",
              bytes({pass.store.buffer, pass.reduced.buffer, pass.inverse_deviation.buffer}), ')');
}

}  // namespace

std::string describe(const Schedule& schedule, const Device& device) {
  std::string lines = text(to_string(schedule.input.type), ' ', schedule.input.shape, " -> ",
                           schedule.output_shape, " on ", device.name(), '\n');
  if (schedule.geometry) {
    lines += text(layer_text(*schedule.geometry), "\nengine: ", schedule.chosen.name,
                  "\n  tile: ", schedule.chosen.engine->describe_tile(), '\n');
    for (const std::string& reason : schedule.chosen.reasons) lines += text("  ", reason, '\n');
  }
  for (std::size_t pass = 0; pass < schedule.passes.size(); ++pass) {
    lines += text("pass ", pass + 1, ": ", pass_text(schedule, schedule.passes[pass]), '\n');
  }
  for (const std::string& decision : schedule.decisions) lines += decision + '\n';
  return lines + text("workspace: ", size_text(schedule.workspace_bytes), '\n');
}

}  // namespace voxfuse::detail
