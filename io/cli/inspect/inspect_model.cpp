#include <nlohmann/json.hpp>
#include <ostream>

#include "models.hpp"

namespace voxfuse::cli {
namespace {

void print_json(const Model& model, const Shapes& shapes, const Computation& computation,
                std::ostream& out) {
  using Report = nlohmann::ordered_json;
  Report report{{"opset", model.opset}};
  for (const onnx::Port& port : model.inputs) {
    report["inputs"][port.name] = onnx::extents_of(shapes.at(port.name));
  }
  for (const Graph::Port& output : computation.outputs()) {
    report["outputs"][output.name] = onnx::extents_of(output.spec.shape);
  }
  report.update({{"flops", computation.flops()},
                 {"workspace_bytes", computation.workspace_bytes()},
                 {"peak_bytes", computation.peak_bytes()},
                 {"description", computation.describe()}});
  out << report.dump(-1, ' ', /*ensure_ascii=*/false, Report::error_handler_t::replace) << '\n';
}

void print_text(const Model& model, const Shapes& shapes, const Computation& computation,
                std::ostream& out) {
  out << "model     opset " << model.opset << ", " << model.body.nodes.size() << " nodes, from "
      << one_line(model.producer) << '\n';
  for (const onnx::Port& port : model.inputs) {
    const std::string declared = onnx::declared_shape(port);
    const std::string planned = to_string(shapes.at(port.name));
    out << "input     " << one_line(port.name + ' ' + declared)
        << (declared == planned ? "" : ", here " + planned + " (see --shape)") << '\n';
  }
  print_memory(computation, out);
  out << '\n' << computation.describe();
}

}  // namespace

ExitStatus inspect_model(const InspectArguments& arguments, const Console& console) {
  const Model model = open_model(arguments.location, arguments.plan);
  const Shapes shapes = chosen_shapes(model, arguments.shapes);
  const Runtime runtime;
  const Computation computation(model, shapes, arguments.type, arguments.plan);
  (arguments.json ? print_json : print_text)(model, shapes, computation, console.out);
  return ExitStatus::done;
}

}  // namespace voxfuse::cli
