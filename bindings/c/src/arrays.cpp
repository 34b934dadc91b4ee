#include "arrays.hpp"

#include <algorithm>
#include <voxfuse/error.hpp>

namespace voxfuse::bindings {
namespace {

using io::detail::in_quotes;

bool is_given(const char* text) { return text != nullptr && *text != '\0'; }

Tensor tensor_of(const voxfuse_array& array, bool is_channel) {
  if (array.rank < 0 || array.rank > VOXFUSE_MAX_RANK)
    throw Error("rank", "is " + std::to_string(array.rank) + "; it must be from 0 to 8");
  if (array.type < VOXFUSE_FLOAT32 || array.type > VOXFUSE_INT64)
    throw Error("type", "is " + std::to_string(array.type) + ", which names no element type");
  Shape shape;
  Shape strides;
  for (int axis = 0; axis < array.rank; ++axis) {
    shape.push_back(array.shape[axis]);
    strides.push_back(array.strides[axis]);
  }
  // Integers pass for floats of their width.
  TensorSpec spec = row_major(static_cast<ElementType>(array.type % VOXFUSE_INT32), shape);
  if (std::ranges::count(strides, 0) < array.rank) spec.strides = strides;
  Tensor tensor(array.data, spec, array.on_device != 0 ? MemoryKind::device : MemoryKind::host);
  if (is_given(array.axes)) return with_axes(tensor, array.axes);
  return is_channel && array.rank == 4 ? with_axes(tensor, "cdhw") : tensor;
}

}  // namespace

std::string name_among(const char* list, const char* name, const io::detail::Names& names) {
  if (is_given(name)) return name;
  if (names.size() == 1) return names.front();
  throw Error(list, "need names, from " + io::detail::join(names));
}

Arguments arguments_of(const char* list, const voxfuse_array* arrays, int count,
                       const io::detail::Names& names) {
  if (count < 0 || (count > 0 && arrays == nullptr))
    throw Error(list, "is null, or has a negative count");
  const std::span all(arrays, static_cast<std::size_t>(count));
  Arguments arguments;
  for (const voxfuse_array& first : all) {
    const std::string name = name_among(list, first.name, names);
    if (std::ranges::count(arguments, name, &Argument::name) > 0) continue;
    const auto is_named = [&](const voxfuse_array& array) {
      return name_among(list, array.name, names) == name;
    };
    const bool are_channels = std::ranges::count_if(all, is_named) > 1;
    try {
      std::vector<Tensor> parts;
      for (const voxfuse_array& array : all) {
        if (!is_named(array)) continue;
        parts.push_back(tensor_of(array, are_channels));
        if (array.type >= VOXFUSE_INT32 && (are_channels || list != std::string_view("outputs")))
          throw Error("type", "is an integer, which only a whole output of indices can hold");
      }
      arguments.push_back({name, parts.front(), {}, first.type >= VOXFUSE_INT32});
      if (are_channels) arguments.back().channels.emplace(std::move(parts));
    } catch (const Error& error) {
      throw Error(list, in_quotes(name) + ": " + error.what());
    }
  }
  return arguments;
}

std::vector<NamedInput> as_inputs(const Arguments& arguments) {
  std::vector<NamedInput> inputs;
  for (const auto& [name, tensor, channels, holds_integers] : arguments)
    inputs.push_back(channels ? NamedInput(name, *channels) : NamedInput(name, tensor));
  return inputs;
}

std::vector<NamedOutput> as_outputs(const Arguments& arguments) {
  std::vector<NamedOutput> outputs;
  for (const auto& [name, tensor, channels, holds_integers] : arguments) {
    outputs.push_back(channels ? NamedOutput(name, *channels)
                               : NamedOutput(name, tensor, holds_integers));
  }
  return outputs;
}

}  // namespace voxfuse::bindings
