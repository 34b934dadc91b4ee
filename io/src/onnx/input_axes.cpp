#include "onnx/input_axes.hpp"

#include <algorithm>
#include <voxfuse/error.hpp>

#include "onnx/translate.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

/// The likeliest first. If no shape fits the port's fixed extents, one that does not.
std::vector<Shape> shapes_for(const Port& port, const Shape& array) {
  // An input of any rank is likely to be a volume.
  const std::vector extents = port.extents.value_or(std::vector<Extent>(5));
  const std::size_t rank = extents.size();
  if (array.size() > rank || array.size() + 2 < rank) return {array};
  const Shape full = with_rank(array, rank);
  std::vector<Shape> shapes{full};
  const auto add_moves_of = [&](std::size_t channel) {
    if (full[rank - 1] == 1) shapes.push_back(with_axis_moved(full, rank - 1, channel));
    if (full[channel] == 1) shapes.push_back(with_axis_moved(full, channel, rank - 1));
  };
  if (rank > 2) add_moves_of(1);
  if (rank == 4 && extents.front().fixed) add_moves_of(0);  // a volume without n
  std::erase_if(shapes, [&](const Shape& shape) {
    return !std::ranges::equal(shape, extents, [](std::int64_t extent, const auto& wanted) {
      return wanted.fixed.value_or(extent) == extent;
    });
  });
  if (!port.extents) shapes.insert(shapes.begin(), array);
  return shapes.empty() ? std::vector{full} : shapes;
}

bool takes_shapes(const Model& model, const Shapes& inputs, ElementType type) {
  try {
    std::map<std::string, TensorSpec> specs;
    for (const auto& [name, shape] : input_shapes(model, inputs)) {
      specs[name] = row_major(type, shape);
    }
    return !graph_of(model, specs).outputs().empty();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Shape without_spare_axes(const Port& port, const Shape& array) {
  if (!port.extents || array.size() != 5) return array;
  Shape kept;
  auto spare = std::ssize(array) - std::ssize(*port.extents);
  for (std::size_t axis = 0; axis < array.size(); ++axis) {
    if (axis < 2 || array[axis] != 1 || spare-- <= 0) kept.push_back(array[axis]);
  }
  return kept.size() == port.extents->size() ? kept : array;
}

std::vector<Shapes> shape_choices(const Model& model, const Shapes& arrays) {
  std::map<std::string, std::vector<Shape>> choices;
  std::size_t most = 1;
  for (const auto& [name, shape] : arrays) {
    choices[name] = shapes_for(input_named(model, name), shape);
    most = std::max(most, choices[name].size());
  }
  std::vector<Shapes> all(most);
  for (std::size_t i = 0; i < most; ++i) {
    for (const auto& [name, shapes] : choices)
      all[i][name] = shapes[std::min(i, shapes.size() - 1)];
  }
  return all;
}

Shapes chosen_shapes(const Model& model, const std::vector<Shapes>& choices, ElementType type) {
  const auto taken = std::ranges::find_if(choices, [&](const Shapes& choice) {
    return choices.size() == 1 || takes_shapes(model, choice, type);
  });
  return input_shapes(model, taken == choices.end() ? choices.front() : *taken);
}

std::map<std::string, TensorSpec> fitted(const Model& model,
                                         std::map<std::string, TensorSpec> inputs) {
  if (inputs.empty()) return inputs;
  Shapes shapes;
  for (const auto& [name, spec] : inputs)
    shapes[name] = without_spare_axes(input_named(model, name), spec.shape);
  shapes = chosen_shapes(model, shape_choices(model, shapes), widest_type(inputs));
  for (auto& [name, spec] : inputs)
    spec = voxfuse::detail::with_unit_axes_of(spec, shapes.at(name));
  return inputs;
}

}  // namespace voxfuse::io::detail::onnx
