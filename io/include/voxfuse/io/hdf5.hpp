// Views in HDF5 files. Element (i, j, k) of a View is element [i, j, k] of the dataset, whatever
// the View's layout and memory space. Each call waits for all work in Kokkos, and throws
// voxfuse::Error with the file, the dataset and the cause.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>
#include <voxfuse/error.hpp>
#include <voxfuse/shape.hpp>
#include <voxfuse/tensor.hpp>
#include <voxfuse/view.hpp>

namespace voxfuse::io {

[[nodiscard]] Shape dataset_shape(const std::filesystem::path& file, const std::string& dataset);

/// Fills a View that has the dataset's shape, from integers or floats of any width.
void read_into(const std::filesystem::path& file, const std::string& dataset, const Tensor& view);

struct NamedTensor {
  std::string dataset;
  Tensor values;
};

/// `write("out.h5", {{"/output", y}})`. The file appears whole or not at all, and replaces any
/// earlier file of that name. A bfloat16 View is written as float32.
void write(const std::filesystem::path& file, const std::vector<NamedTensor>& datasets);

namespace detail {

/// The dataset's shape. Throws unless it fits in memory and matches `wanted`, where 0 is any
/// extent.
Shape shape_to_allocate(const std::filesystem::path& file, const std::string& dataset,
                        const Shape& wanted, ElementType type);

template <class View, std::size_t... Axis>
View allocate(const std::filesystem::path& file, const std::string& dataset,
              std::index_sequence<Axis...> /*axes*/) {
  const Shape wanted{static_cast<std::int64_t>(View::static_extent(Axis))...};
  [[maybe_unused]] const Shape shape =
      shape_to_allocate(file, dataset, wanted, element_type_of<typename View::value_type>());
  return View(Kokkos::view_alloc(Kokkos::WithoutInitializing, "voxfuse::io::" + dataset),
              typename View::array_layout(static_cast<std::size_t>(shape[Axis])...));
}

}  // namespace detail

/// `read<Kokkos::View<float*****>>("case.h5", "/input")`: a new View with the dataset's extents.
template <class View>
[[nodiscard]] View read(const std::filesystem::path& file, const std::string& dataset) {
  static_assert(voxfuse::detail::AnyView<View>, "voxfuse: read<>() makes a Kokkos::View.");
  static_assert(!std::is_same_v<typename View::array_layout, Kokkos::LayoutStride>,
                "voxfuse: read<>() cannot choose strides; make the View and call read_into().");
  const auto view = detail::allocate<typename View::non_const_type>(
      file, dataset, std::make_index_sequence<voxfuse::detail::rank_of<View>>());
  read_into(file, dataset, view);
  return view;
}

}  // namespace voxfuse::io
