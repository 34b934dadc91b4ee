// Copies between row-major host memory and a View of any layout and memory space.
#pragma once

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstdint>
#include <utility>
#include <voxfuse/tensor.hpp>

namespace voxfuse::io::detail {

using voxfuse::detail::Borrowed;

template <class T>
using HostArray = Kokkos::View<T*, Kokkos::HostSpace>;

enum class Direction { to_view, from_view };

/// Copies between a run of row-major positions and their places in a strided View.
template <class T>
struct StridedCopy {
  T* strided;
  T* run;
  std::int64_t first;
  Direction direction;
  int rank;
  Kokkos::Array<std::int64_t, Shape::max_rank> extents;
  Kokkos::Array<std::int64_t, Shape::max_rank> strides;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    std::int64_t position = first + i;
    std::int64_t offset = 0;
    for (int axis = rank - 1; axis >= 0; --axis) {
      offset += position % extents[axis] * strides[axis];
      position /= extents[axis];
    }
    if (direction == Direction::to_view) {
      strided[offset] = run[i];
    } else {
      run[i] = strided[offset];
    }
  }
};

template <class Space, class T>
void copy_on(const Borrowed& view, const HostArray<T>& host, Direction direction) {
  constexpr std::int64_t longest_run = 1 << 22;  // bounds the extra memory on a device
  const auto count = static_cast<std::int64_t>(host.size());
  const Kokkos::View<T*, typename Space::memory_space> buffer(
      Kokkos::view_alloc(Kokkos::WithoutInitializing, "voxfuse::io::run"),
      std::min(count, longest_run));
  StridedCopy<T> copy{};
  copy.strided = static_cast<T*>(const_cast<void*>(view.data));
  copy.run = buffer.data();
  copy.direction = direction;
  copy.rank = static_cast<int>(view.spec.shape.size());
  std::copy(view.spec.shape.begin(), view.spec.shape.end(), copy.extents.data());
  std::copy(view.spec.strides.begin(), view.spec.strides.end(), copy.strides.data());

  for (; copy.first < count; copy.first += longest_run) {
    const std::int64_t length = std::min(longest_run, count - copy.first);
    const auto in_space = Kokkos::subview(buffer, std::pair<std::int64_t, std::int64_t>(0, length));
    const auto on_host = Kokkos::subview(host, std::pair(copy.first, copy.first + length));
    if (direction == Direction::to_view) Kokkos::deep_copy(in_space, on_host);
    Kokkos::parallel_for("voxfuse::io::copy",
                         Kokkos::RangePolicy<Space, Kokkos::IndexType<std::int64_t>>(0, length),
                         copy);
    Kokkos::fence();
    if (direction == Direction::from_view) Kokkos::deep_copy(on_host, in_space);
  }
}

template <class T>
void copy(const Borrowed& view, const HostArray<T>& host, Direction direction) {
  if (view.is_on_host()) {
    copy_on<Kokkos::DefaultHostExecutionSpace>(view, host, direction);
  } else {
    copy_on<Kokkos::DefaultExecutionSpace>(view, host, direction);
  }
}

}  // namespace voxfuse::io::detail
