#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <ostream>

#include "common/pending_file.hpp"
#include "draw.hpp"
#include "measure.hpp"
#include "models.hpp"

namespace voxfuse::cli {
namespace {

using Details = nlohmann::ordered_json;

Arrays draw_inputs(const Shapes& shapes, const BenchArguments& arguments) {
  Arrays inputs;
  for (const auto& [name, shape] : shapes) {
    inputs.emplace(name,
                   convert(draw(name, shape, {.field = arguments.data}), arguments.precision));
  }
  return inputs;
}

/// The worst of the outputs against the same network in float64. Indices are left out, as a near
/// tie may fall either way.
Difference error_of(const Inference& inference, const Model& model, const Shapes& shapes,
                    const BenchArguments& arguments) {
  Inference exact(model, shapes, Precision::float64, {});
  exact.bind(draw_inputs(shapes, arguments));
  milliseconds_of([&] { exact.start(); });
  Difference worst;
  for (const NetworkOutput& output : inference.outputs()) {
    if (output.holds_indices) continue;
    const Difference error = compare(inference.result(output.name), exact.result(output.name));
    worst = {std::max(worst.rms, error.rms), std::max(worst.max, error.max)};
  }
  return worst;
}

void write_json(const std::optional<std::string>& file, const std::string& name,
                const Details& value) {
  if (!file) return;
  const std::string text = Details{{name, value}}.dump(2, ' ', /*ensure_ascii=*/false,
                                                       Details::error_handler_t::replace);
  io::detail::write_text_file(*file, text + '\n');
}

}  // namespace

ExitStatus bench_model(const BenchArguments& arguments, const Console& console) {
  refuse_option(!arguments.only.empty(), "--only", arguments.file);
  refuse_option(arguments.peak_gbs.has_value(), "--peak-gbs", arguments.file);
  refuse_option(arguments.peak_tflops.has_value(), "--peak-tflops", arguments.file);
  const Model model = open_model(arguments.file, arguments.plan);
  const Shapes shapes = chosen_shapes(model, arguments.shapes);
  check_json_files(arguments, model.sources);

  const Runtime runtime;
  const auto before = std::chrono::steady_clock::now();
  Inference inference(model, shapes, arguments.precision, arguments.plan);
  const std::chrono::duration<double, std::milli> planning =
      std::chrono::steady_clock::now() - before;
  inference.bind(draw_inputs(shapes, arguments));
  if (arguments.plan.describe) console.out << inference.describe() << std::flush;
  const double milliseconds = median_milliseconds([&] { inference.start(); }, arguments.runs);
  const double teraflops = milliseconds > 0 ? inference.flops() / milliseconds * 1e-9 : 0;
  Details details{{"ms", milliseconds},
                  {"tflops", teraflops},
                  {"plan_ms", planning.count()},
                  {"workspace_bytes", inference.workspace_bytes()},
                  {"peak_bytes", inference.peak_bytes()}};

  for (const auto& [name, shape] : shapes) {
    console.out << "input     " << io::detail::one_line(name) << ' ' << shape << '\n';
  }
  console.out << "back end  " << backend_name() << ", " << to_string(arguments.precision) << ", "
              << to_string(arguments.plan.layout) << "\ntime      " << format_figure(milliseconds)
              << " ms, " << format_figure(teraflops) << " TFLOP/s\n";
  print_memory(inference, console.out);
  if (arguments.check) {
    const Difference error = error_of(inference, model, shapes, arguments);
    console.out << "error     RMS " << format_error(error.rms) << ", max "
                << format_error(error.max) << " against float64\n";
    details.update({{"rms_error", error.rms}, {"max_error", error.max}});
  }
  if (arguments.profile) {
    const std::vector<TimedPass> passes = inference.profile(arguments.runs.value_or(3));
    print_profile(passes, console.out);
    for (const TimedPass& pass : passes) {
      details["passes"].push_back(
          {{"node", pass.node}, {"pass", pass.pass}, {"ms", pass.milliseconds}});
    }
  }
  const std::string name = io::detail::Path(arguments.file).stem();
  write_json(arguments.json, name, milliseconds);
  write_json(arguments.details, name, details);
  return ExitStatus::done;
}

}  // namespace voxfuse::cli
