#include "array.hpp"

#include <memory>
#include <voxfuse/detail/host_memory.hpp>

#include "bindings.hpp"

namespace voxfuse::python {
namespace {

using Imported = nb::ndarray<nb::ro>;

Location location_of(const Imported& array) {
  using namespace nb::device;
  const int kind = array.device_type();
  if (kind == cpu::value || kind == cuda_host::value || kind == rocm_host::value) return {};
  return {kind == cuda_managed::value ? Location::cuda : kind, array.device_id()};
}

std::string text_of(Location location) {
  return location.kind == Location::host ? "the CPU" : "GPU " + std::to_string(location.index);
}

ElementType element_type(nb::dlpack::dtype type, bool holds_indices) {
  const auto is = [&](nb::dlpack::dtype_code code, int bits) {
    return type.code == static_cast<int>(code) && type.bits == bits && type.lanes == 1;
  };
  using enum nb::dlpack::dtype_code;
  if (is(Float, 32) || (holds_indices && is(Int, 32))) return ElementType::float32;
  if (is(Float, 64) || (holds_indices && is(Int, 64))) return ElementType::float64;
  if (is(Float, 16)) return ElementType::float16;
  if (is(Bfloat, 16)) return ElementType::bfloat16;
  throw nb::type_error("the elements must be float32, float64, float16 or bfloat16");
}

Array import_array(const Imported& array, bool holds_indices) {
  TensorSpec spec{.type = element_type(array.dtype(), holds_indices)};
  for (std::size_t axis = 0; axis < array.ndim(); ++axis) {
    spec.shape.push_back(static_cast<std::int64_t>(array.shape(axis)));
    spec.strides.push_back(array.stride(axis));
  }
  const Location location = location_of(array);
  const MemoryKind memory = location.kind == Location::host ? MemoryKind::host : MemoryKind::device;
  return {Tensor(const_cast<void*>(array.data()), spec, memory), location, holds_indices, 0, array};
}

std::size_t dense_bytes(const Tensor& tensor) {
  return static_cast<std::size_t>(tensor.shape().elements()) * size_of(tensor.type());
}

nb::bytes layouts_of(const Arrays& arrays) {
  Numbers words;
  words.reserve(arrays.size() * (4 + 2 * Shape::max_rank));
  for (const Array* array : arrays) {
    const TensorSpec& spec = array->tensor.spec();
    words.insert(words.end(), {static_cast<int>(spec.type), array->location.kind,
                               array->location.index, std::ssize(spec.shape)});
    words.insert(words.end(), spec.shape.begin(), spec.shape.end());
    words.insert(words.end(), spec.strides.begin(), spec.strides.end());
  }
  return nb::bytes(words.data(), sizeof(words[0]) * words.size());
}

void bind_spec(nb::module_& module) {
  nb::class_<TensorSpec>(module, "Spec")
      .def(
          "__init__",
          [](TensorSpec* self, std::string_view type, const Numbers& shape,
             const std::optional<Numbers>& strides) {
            const auto element =
                named<ElementType>("dtype", type, {"float32", "float64", "float16", "bfloat16"});
            new (self) TensorSpec(row_major(element, shape_of(shape)));
            if (strides) self->strides = shape_of(*strides);
          },
          nb::arg("dtype"), nb::arg("shape"), nb::arg("strides") = nb::none())
      .def_prop_ro("dtype", [](const TensorSpec& spec) { return to_string(spec.type); })
      .def_prop_ro("shape", [](const TensorSpec& spec) { return tuple_of(spec.shape); })
      .def_prop_ro("strides", [](const TensorSpec& spec) { return tuple_of(spec.strides); });
}

}  // namespace

Shape shape_of(const Numbers& extents) {
  Shape shape;
  for (const std::int64_t extent : extents) shape.push_back(extent);
  return shape;
}

nb::tuple tuple_of(const Shape& shape) {
  return nb::tuple(nb::cast(Numbers(shape.begin(), shape.end())));
}

const Tensor& Array::on(const Place& place) const {
  if (location == place.location()) return tensor;
  throw Error("device", "an array is on " + text_of(location) + ", but the input is on " +
                            text_of(place.location()));
}

const Tensor& Array::fresh_on(const Place& place) const {
  if (location.kind == Location::host)
    detail::prefer_huge_pages(const_cast<void*>(borrow(tensor).data), dense_bytes(tensor));
  return on(place);
}

Workspace workspace_in(const Array& memory, const Place& place) {
  const Tensor& tensor = memory.on(place);
  void* data = const_cast<void*>(borrow(tensor).data);
  std::size_t bytes = dense_bytes(tensor);
  std::align(workspace_padding, 0, data, bytes);
  return {data, bytes, place.memory()};
}

void bind_arrays(nb::module_& module) {
  bind_spec(module);
  module.def("layouts", layouts_of);
  nb::class_<Array>(module, "Array")
      .def(
          "__init__",
          [](Array* self, const Imported& array, bool holds_indices) {
            new (self) Array(import_array(array, holds_indices));
          },
          nb::arg("array").noconvert(), nb::arg("holds_indices") = false)
      .def_prop_ro("spec", [](const Array& array) { return array.tensor.spec(); })
      .def_prop_ro("address",
                   [](const Array& array) {
                     return reinterpret_cast<std::uintptr_t>(borrow(array.tensor).data);
                   })
      .def_prop_ro(
          "location",
          [](const Array& array) { return std::pair(array.location.kind, array.location.index); })
      .def("vouched", [](const Array& array) {
        static std::uint64_t serials = 0;
        return Array{array.tensor, array.location, false, ++serials};
      });
}

}  // namespace voxfuse::python
