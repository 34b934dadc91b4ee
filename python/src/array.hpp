// The caller's arrays, through DLPack or the buffer protocol.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <vector>
#include <voxfuse/tensor.hpp>

#include "common/place.hpp"

namespace voxfuse::python {

using bindings::Location;
using bindings::Place;
using Numbers = std::vector<std::int64_t>;

[[nodiscard]] Shape shape_of(const Numbers& extents);
[[nodiscard]] nanobind::tuple tuple_of(const Shape& shape);

struct Array {
  /// Writable, though only results are written. Indices pass for floats of their width.
  Tensor tensor{};
  Location location{};
  bool holds_indices = false;
  /// Arrays with the same number hold the same values. 0 says nothing.
  std::uint64_t serial = 0;
  nanobind::ndarray<nanobind::ro> owner{};

  /// Throws unless it lies where the place works.
  [[nodiscard]] const Tensor& on(const Place& place) const;
  /// The same, for a dense result that has not been touched yet.
  [[nodiscard]] const Tensor& fresh_on(const Place& place) const;
};

/// Within the caller's memory, which has `workspace_padding` bytes to spare for aligning it.
[[nodiscard]] Workspace workspace_in(const Array& memory, const Place& place);
inline constexpr std::size_t workspace_padding = 256;

}  // namespace voxfuse::python
