#include <iomanip>

#include "common/text.hpp"
#include "plan/folding.hpp"
#include "plan/planner.hpp"

namespace voxfuse::detail {
namespace {

std::string triple_text(Index3 index) { return to_string(Triple(index.d, index.h, index.w)); }

std::string reducer_name(Reducer reducer) {
  // In the order of Reducer.
  return std::array{"sum", "max", "min", "moments",
                    "exponentials"}[static_cast<std::size_t>(reducer)];
}

std::string work_text(const Pass& pass) {
  const auto* windows = std::get_if<WindowTiling>(&pass.work);
  if (windows) return windows->of_partials ? "merge partials" : "load windows";
  if (pass.parts > 1) return text("add ", pass.parts, " parts");
  const auto* convolve = std::get_if<Convolve>(&pass.work);
  if (!convolve) return "load";
  return convolve->with_prologue ? "normalise in the loader | convolve" : "convolve";
}

std::string pass_text(const Schedule& schedule, const Pass& pass,
                      const std::vector<PlannedStep>& steps) {
  std::string line = work_text(pass);
  const auto target = [&](const Use& use) {
    const Buffer::Home home = schedule.buffers[use.buffer].home;
    if (home == Buffer::Home::statistics || home == Buffer::Home::summary) return "a table";
    if (home != Buffer::Home::output) return "workspace";
    return schedule.links ? "its result" : "output";
  };
  for (const PlannedStep& step : steps) line += " | " + step.label;
  if (pass.store) line += text(" | store to ", target(pass.store));
  if (pass.pooled) {
    const Pooling& pool = pass.pooling;
    line += text(" | ", reducer_name(pool.reducer), " in windows of ",
                 triple_text({pool.d.size.divisor(), pool.h.size.divisor(), pool.w.size.divisor()}),
                 " to ", target(pass.pooled));
  }
  if (pass.reduced) {
    // In the order of Across.
    const std::array across{"", " across channels", " across voxels"};
    line += text(" | ", reducer_name(pass.statistic.reducer),
                 across[static_cast<std::size_t>(pass.across)], " to ", target(pass.reduced));
  }
  return text(line, " (reads ", size_text(schedule.bytes_of(pass.reads())), ", writes ",
              size_text(schedule.bytes_of(pass.writes())), ')');
}

}  // namespace

std::string size_text(std::size_t bytes) {
  if (bytes < 10'000) return text(bytes, " bytes");
  const bool in_megabytes = bytes >= 1'000'000;
  return text(std::fixed, std::setprecision(1),
              static_cast<double>(bytes) / (in_megabytes ? 1e6 : 1e3),
              in_megabytes ? " MB" : " kB");
}

std::string layer_text(const Geometry& geometry) {
  return text(geometry.transposed ? "conv_transpose3d " : "conv3d ",
              geometry.groups * geometry.in_channels, " -> ",
              geometry.groups * geometry.out_channels, " channels, kernel ",
              triple_text(geometry.kernel()), ", stride ",
              triple_text(geometry.along(&AxisGeometry::stride)), ", dilation ",
              triple_text(geometry.along(&AxisGeometry::dilation)), ", groups ", geometry.groups);
}

std::vector<std::string> launch_texts(const Schedule& schedule, const Folded& folded) {
  std::vector<std::string> texts;
  if (const auto& copy = schedule.transposed_input) {
    texts.push_back(text("transpose the input to workspace (", size_text(copy->bytes()), ')'));
  }
  for (std::size_t pass = 0; pass < schedule.passes.size(); ++pass) {
    texts.push_back(pass_text(schedule, schedule.passes[pass], folded.steps[pass]));
  }
  if (const auto& copy = schedule.transposed_output) {
    texts.push_back(text("transpose the output from workspace (", size_text(copy->bytes()), ')'));
  }
  return texts;
}

std::string describe(const Schedule& schedule, const Folded& folded, const Device& device,
                     bool ends_with_functor) {
  std::string lines = text(to_string(schedule.input.type), ' ', schedule.input.shape, " -> ",
                           schedule.output_shape, " on ", device.name(), '\n');
  if (schedule.geometry) {
    lines += text(layer_text(*schedule.geometry), "\nengine: ", schedule.chosen.name,
                  "\n  tile: ", schedule.chosen.engine->describe_tile(), '\n');
    for (const std::string& reason : schedule.chosen.reasons) lines += text("  ", reason, '\n');
  }
  const std::vector<std::string> launches = launch_texts(schedule, folded);
  auto launch = launches.begin();
  if (schedule.transposed_input) lines += text("first: ", *launch++, '\n');
  for (std::size_t pass = 0; pass < schedule.passes.size(); ++pass) {
    lines += text("pass ", pass + 1, ": ", *launch++, '\n');
  }
  if (schedule.transposed_output) lines += text("then: ", *launch, '\n');
  if (ends_with_functor) {
    const std::string bytes = size_text(dense_bytes(schedule.output_shape, schedule.input.type));
    lines += text("pass ", schedule.passes.size() + 1, ": load | the caller's functor | store to ",
                  "output (reads ", bytes, ", writes ", bytes, ")\n");
  }
  for (const std::string& note : folded.notes) lines += note + '\n';
  for (const std::string& decision : schedule.decisions) lines += decision + '\n';
  return lines + text("workspace: ", size_text(schedule.workspace_bytes), '\n');
}

}  // namespace voxfuse::detail
