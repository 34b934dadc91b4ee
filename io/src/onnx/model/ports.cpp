#include "onnx/model/ports.hpp"

#include <algorithm>
#include <voxfuse/error.hpp>

#include "common/spelling.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

using Symbols = std::map<std::string, std::int64_t>;

void bind_symbols(const Port& port, const Shape& shape, Symbols& symbols) {
  const auto differs = [&](const std::string& how) {
    refuse("has shape " + to_string(shape) + "; the model takes " + declared_shape(port) + how);
  };
  (void)shape_from(extents_of(shape));  // which refuses too many elements
  if (!port.extents) return;
  if (port.extents->size() != shape.size()) differs("");
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Extent& extent = (*port.extents)[axis];
    if (extent.fixed && *extent.fixed != shape[axis]) differs("");
    if (extent.fixed || extent.symbol.empty()) continue;
    const std::int64_t bound = symbols.emplace(extent.symbol, shape[axis]).first->second;
    if (bound != shape[axis]) {
      differs(", and " + shortened(extent.symbol) + " is already " + std::to_string(bound));
    }
  }
}

Shape deduced(const Port& port, Symbols& symbols, std::optional<std::int64_t> assumed) {
  const std::string open = "has no shape given, and the model takes " + declared_shape(port);
  if (!port.extents) refuse(open);
  Integers extents;
  for (const Extent& extent : *port.extents) {
    if (extent.fixed) {
      extents.push_back(*extent.fixed);
    } else if (symbols.contains(extent.symbol)) {
      extents.push_back(symbols.at(extent.symbol));
    } else if (assumed) {
      extents.push_back(extents.size() < 2 ? 1 : *assumed);
      if (!extent.symbol.empty()) symbols[extent.symbol] = extents.back();
    } else {
      refuse(open);
    }
  }
  return shape_from(extents);
}

Shapes complete(const Model& model, Shapes shapes, std::optional<std::int64_t> assumed) {
  std::vector<const Port*> given_first;
  for (const auto& given : shapes) given_first.push_back(&input_named(model, given.first));
  for (const Port& port : model.inputs) {
    if (!shapes.contains(port.name)) given_first.push_back(&port);
  }
  Symbols symbols;
  for (const Port* port : given_first) {
    try {
      if (!shapes.contains(port->name)) shapes[port->name] = deduced(*port, symbols, assumed);
      bind_symbols(*port, shapes.at(port->name), symbols);
    } catch (const std::runtime_error& error) {
      throw Error("input " + in_quotes(port->name), error.what());
    }
  }
  return shapes;
}

}  // namespace

Names input_names(const Model& model) {
  Names names;
  for (const Port& port : model.inputs) names.push_back(port.name);
  return names;
}

const Port& input_named(const Model& model, const std::string& name) {
  const auto port = std::find_if(model.inputs.begin(), model.inputs.end(),
                                 [&](const Port& input) { return input.name == name; });
  if (port != model.inputs.end()) return *port;
  throw Error("input " + in_quotes(name),
              "is not one of " + model.file + "; " + suggest(name, input_names(model)));
}

void set_range(Model& model, const std::string& name, const Range& range) {
  model.inputs[&input_named(model, name) - model.inputs.data()].range = range;
}

std::string declared_shape(const Port& port) {
  if (!port.extents) return "any shape";
  Names texts;
  for (const Extent& extent : *port.extents) {
    const std::string open = extent.symbol.empty() ? "?" : extent.symbol;
    texts.push_back(extent.fixed ? std::to_string(*extent.fixed) : open);
  }
  return '(' + join(texts) + ')';
}

Shapes input_shapes(const Model& model, const Shapes& given) {
  return complete(model, given, std::nullopt);
}

bool declares(const Model& model, const Shapes& given) {
  try {
    return input_shapes(model, given).size() == model.inputs.size();
  } catch (const Error&) {
    return false;
  }
}

Shapes assumed_input_shapes(const Model& model, const Shapes& given, std::int64_t extent) {
  return complete(model, given, extent);
}

}  // namespace voxfuse::io::detail::onnx
