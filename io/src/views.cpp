// The public functions of voxfuse::io. HDF5 reads and writes row-major host memory; a View that is
// anything else passes through a copy of that kind.
#include <algorithm>
#include <map>
#include <voxfuse/detail/element_types.hpp>
#include <voxfuse/io/case.hpp>
#include <voxfuse/io/hdf5.hpp>

#include "boxes/encoding.hpp"
#include "cases/case_file.hpp"
#include "cases/case_spec.hpp"
#include "common/memory.hpp"
#include "hdf5/input_file.hpp"
#include "hdf5/output_file.hpp"
#include "strided_copy.hpp"

namespace voxfuse::io {
namespace detail {
namespace {

bool is_row_major_on_host(const Borrowed& view) {
  return view.is_on_host() &&
         view.spec.strides == row_major(view.spec.type, view.spec.shape).strides;
}

void check_usable(const Tensor& tensor, const std::string& what) {
  if (!tensor) throw Error(what, "is given an empty Tensor in place of a View");
  const Borrowed& view = borrow(tensor);
  if (view.data == nullptr && view.spec.shape.elements() != 0) {
    throw Error(what, "is given a View that has no memory");
  }
}

template <class T>
HostArray<T> allocate_on_host(const std::string& what, const Shape& shape) {
  check_fits_in_memory(what, shape, sizeof(T));
  return HostArray<T>(Kokkos::view_alloc(Kokkos::WithoutInitializing, "voxfuse::io::host"),
                      shape.elements());
}

template <class To, class From>
HostArray<To> converted(const std::string& what, const From* values, const Shape& shape) {
  HostArray<To> result = allocate_on_host<To>(what, shape);
  std::transform(values, values + result.size(), result.data(),
                 [](From value) { return static_cast<To>(value); });
  return result;
}

template <class T>
HostArray<T> read_to_host(const Dataset& dataset) {
  using Wide = std::conditional_t<sizeof(T) == 2, float, T>;
  HostArray<Wide> host = allocate_on_host<Wide>(dataset.name(), dataset.shape());
  if constexpr (sizeof(T) == 2) {
    dataset.read(host.data(), std::is_same_v<T, Float16> ? float16_range : bfloat16_range);
    return converted<T>(dataset.name(), host.data(), dataset.shape());
  } else {
    dataset.read(host.data());
    return host;
  }
}

template <class T>
void read_view(const Dataset& dataset, const Borrowed& view) {
  if constexpr (sizeof(T) != 2) {
    if (is_row_major_on_host(view)) {
      dataset.read(static_cast<T*>(const_cast<void*>(view.data)));
      return;
    }
  }
  copy(view, read_to_host<T>(dataset), Direction::to_view);
}

template <class T>
void write_from_host(OutputFile& file, const std::string& path, const Shape& shape,
                     const T* values) {
  if constexpr (std::is_same_v<T, BFloat16>) {  // which few readers of HDF5 know
    file.write(path, shape, StoredType::float32, converted<float>(path, values, shape).data());
  } else {
    file.write(path, shape, encoding_of(element_type_of<T>()).stored, values);
  }
}

template <class T>
void write_view(OutputFile& file, const std::string& path, const Borrowed& view) {
  if (is_row_major_on_host(view)) {
    write_from_host(file, path, view.spec.shape, static_cast<const T*>(view.data));
  } else {
    const HostArray<T> host = allocate_on_host<T>(path, view.spec.shape);
    copy(view, host, Direction::from_view);
    write_from_host(file, path, view.spec.shape, host.data());
  }
}

/// In float where that loses nothing.
Tensor read_tensor(const Dataset& dataset) {
  const bool is_float = dataset.type() == "float32" && !dataset.packing().applies();
  const Tensor flat =
      is_float ? Tensor(read_to_host<float>(dataset)) : Tensor(read_to_host<double>(dataset));
  return flat.reshaped(dataset.shape());
}

}  // namespace

Shape shape_to_allocate(const Path& file, const std::string& dataset, const Shape& wanted,
                        ElementType type) {
  const Dataset source = InputFile(file).dataset(dataset);
  const Shape& shape = source.shape();
  const std::string has_shape = "has shape " + to_string(shape) + "; the View type has ";
  if (shape.size() != wanted.size()) {
    throw Error(source.name(), has_shape + "rank " + std::to_string(wanted.size()));
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (wanted[axis] != 0 && wanted[axis] != shape[axis]) {
      throw Error(source.name(), has_shape + "the fixed extent " + std::to_string(wanted[axis]) +
                                     " on axis " + std::to_string(axis));
    }
  }
  check_fits_in_memory(source.name(), shape, voxfuse::size_of(type));
  return shape;
}

}  // namespace detail

Shape dataset_shape(const std::filesystem::path& file, const std::string& dataset) {
  return detail::InputFile(file).dataset(dataset).shape();
}

void read_into(const std::filesystem::path& file, const std::string& dataset, const Tensor& view) {
  const detail::Dataset source = detail::InputFile(file).dataset(dataset);
  detail::check_usable(view, source.name());
  if (!borrow(view).writable) throw Error(source.name(), "cannot be read into a View of const");
  if (view.shape() != source.shape()) {
    throw Error(source.name(), "has shape " + to_string(source.shape()) + "; the View has " +
                                   to_string(view.shape()));
  }
  Kokkos::fence();
  voxfuse::detail::with_element_type(
      view.type(), [&]<class T>(T) { detail::read_view<T>(source, borrow(view)); });
}

void write(const std::filesystem::path& file, const std::vector<NamedTensor>& datasets) {
  Kokkos::fence();
  detail::Names names;
  for (const NamedTensor& named : datasets) names.push_back(named.dataset);
  detail::check_dataset_names(file, names);
  detail::OutputFile output(file);
  for (const NamedTensor& named : datasets) {
    detail::check_usable(named.values,
                         file.string() + ":" + detail::with_leading_slash(named.dataset));
    voxfuse::detail::with_element_type(named.values.type(), [&]<class T>(T) {
      detail::write_view<T>(output, named.dataset, borrow(named.values));
    });
  }
  output.commit();
}

Case read_case(const std::filesystem::path& file) {
  const detail::InputFile input(file);
  const detail::CaseSpec spec = detail::read_case_spec(input);
  for (const detail::OperandUse& use : spec.operands) {
    // As a constant it would silently stay the file's input when the plan is given another.
    if (use.name == "input") use.step.refuse_value(use.key, "another tensor than the input");
  }
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, dataset] : detail::open_parameters(input, spec)) {
    tensors.emplace(name, detail::read_tensor(dataset));
  }
  return detail::make_case(spec, tensors);
}

}  // namespace voxfuse::io
