#include <algorithm>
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
    inputs.emplace(name, convert(draw(name, shape, {.field = arguments.data}), arguments.type));
  }
  return inputs;
}

/// The model's initializers of float32.
Arrays weights_on_device(const Model& model) {
  Arrays weights;
  for (const auto& [name, tensor] : model.body.initializers) {
    const auto* const constant = std::get_if<onnx::Constant>(&tensor);
    if (constant == nullptr || constant->kind() != onnx::Kind::float32) continue;
    const DeviceArray array(name, ElementType::float32, constant->shape());
    array.write_from_host([&](void* values) {
      for (std::int64_t i = 0; i < constant->size(); ++i)
        static_cast<float*>(values)[i] = static_cast<float>(constant->real(i));
    });
    weights.emplace(name, array);
  }
  return weights;
}

/// The worst of the outputs against the same network in float64. Indices are left out, as a near
/// tie may fall either way.
Difference error_of(const Computation& computation, const Model& model, const Shapes& shapes,
                    const BenchArguments& arguments) {
  Computation exact(model, shapes, ElementType::float64, {});
  exact.bind(draw_inputs(shapes, arguments));
  exact.run();
  Difference worst;
  for (const Graph::Port& output : computation.outputs()) {
    if (output.holds_indices) continue;
    const Difference error = compare(computation.output(output.name), exact.output(output.name));
    worst = {std::max(worst.rms, error.rms), std::max(worst.max, error.max)};
  }
  return worst;
}

void write_json(const std::optional<std::string>& file, const std::string& name,
                const Details& value) {
  if (!file) return;
  const std::string text = Details{{name, value}}.dump(2, ' ', /*ensure_ascii=*/false,
                                                       Details::error_handler_t::replace);
  write_text_file(*file, text + '\n');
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
  Computation computation(model, shapes, arguments.type, arguments.plan);
  computation.bind(draw_inputs(shapes, arguments));
  if (arguments.plan.describe) console.out << computation.describe() << std::flush;
  const double milliseconds = median_milliseconds([&] { computation.start(); }, arguments.runs);
  const double teraflops = computation.teraflops(milliseconds);
  Details details{{"ms", milliseconds},
                  {"tflops", teraflops},
                  {"plan_ms", computation.planning_milliseconds()},
                  {"workspace_bytes", computation.workspace_bytes()},
                  {"peak_bytes", computation.peak_bytes()}};

  for (const auto& [name, shape] : shapes) {
    console.out << "input     " << one_line(name) << ' ' << shape << '\n';
  }
  console.out << "back end  " << backend_name() << ", " << to_string(arguments.type) << ", "
              << to_string(arguments.plan.layout) << "\ntime      " << format_figure(milliseconds)
              << " ms, " << format_figure(teraflops) << " TFLOP/s\n";
  print_memory(computation, console.out);
  if (arguments.check) {
    const Difference error = error_of(computation, model, shapes, arguments);
    console.out << "error     RMS " << format_error(error.rms) << ", max "
                << format_error(error.max) << " against float64\n";
    details.update({{"rms_error", error.rms}, {"max_error", error.max}});
  }
  if (arguments.profile) {
    const std::vector<PassTime> passes = computation.profile(arguments.runs.value_or(3));
    print_profile(passes, console.out);
    for (const PassTime& pass : passes) {
      details["passes"].push_back(
          {{"node", pass.node}, {"pass", pass.pass}, {"ms", 1e3 * pass.seconds}});
    }
  }
  if (arguments.set_weights) {
    const double replacing =
        computation.replacing_milliseconds(weights_on_device(model), arguments.runs.value_or(3));
    console.out << "weights   replaced in " << format_figure(replacing) << " ms\n";
    details["set_weights_ms"] = replacing;
  }
  const std::string name = Path(arguments.file).stem();
  write_json(arguments.json, name, milliseconds);
  write_json(arguments.details, name, details);
  return ExitStatus::done;
}

}  // namespace voxfuse::cli
