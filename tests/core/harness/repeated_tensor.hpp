// A `Repeated` at its full size, written and compared where it lies, in the order of its memory.
#pragma once

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <type_traits>
#include <voxfuse/tensor.hpp>

#include "core/harness/repeated.hpp"
#include "core/harness/staged.hpp"

namespace voxfuse::test {

/// An item is one lane's share of a segment of the fastest axis.
struct RepeatedWalk {
  struct Axis : RepeatedAxis {
    std::int64_t stride;
    std::int64_t block_stride;

    [[nodiscard]] KOKKOS_FUNCTION std::int64_t in_block(int index) const {
      if (stretch > 1) return index / stretch * block_stride;
      if (index >= extent - period) return (index - (extent - block_extent)) * block_stride;
      return (index < period ? index : period + index % period) * block_stride;
    }
  };
  static constexpr int segment_length = 4096;

  Axis axes[5];  ///< from the fastest to the slowest
  int lanes;
  int segments;
  std::int64_t items;
  void* data;
  Precision precision;
  const double* block;

  /// Calls `body(offset, value in the block)` for each element of the item.
  template <class Body>
  KOKKOS_FUNCTION void visit(std::int64_t item, const Body& body) const {
    const auto peel = [&](int radix) {
      const auto digit = static_cast<int>(item % radix);
      item /= radix;
      return digit;
    };
    const int lane = peel(lanes);
    const int first = peel(segments) * segment_length;
    std::int64_t offset = 0;
    const double* values = block;
    for (int axis = 1; axis < 5; ++axis) {
      const int index = peel(axes[axis].extent);
      offset += index * axes[axis].stride;
      values += axes[axis].in_block(index);
    }
    for (int i = first + lane; i < first + segment_length && i < axes[0].extent; i += lanes) {
      body(offset + i * axes[0].stride, values[axes[0].in_block(i)]);
    }
  }

  /// Calls `body` with the element at `offset`.
  template <class Body>
  KOKKOS_FUNCTION void with_element_at(std::int64_t offset, const Body& body) const {
    if (precision == Precision::float16) return body(static_cast<Float16*>(data)[offset]);
    if (precision == Precision::bfloat16) return body(static_cast<BFloat16*>(data)[offset]);
    body(static_cast<float*>(data)[offset]);
  }
};

struct RepeatedWriter : RepeatedWalk {
  double factor;

  KOKKOS_FUNCTION void operator()(std::int64_t item) const {
    visit(item, [&](std::int64_t offset, double value) {
      with_element_at(offset, [&](auto& element) {
        element = std::remove_reference_t<decltype(element)>(static_cast<float>(value * factor));
      });
    });
  }
};

/// Sums the squares of the differences and of the expected values, and counts wrong elements.
struct RepeatedComparer : RepeatedWalk {
  using value_type = double[];
  static constexpr int eighths = 8;

  double tolerance;
  unsigned value_count = 2 + eighths;

  KOKKOS_FUNCTION void operator()(std::int64_t item, value_type sums) const {
    const std::int64_t eighth = item * eighths / items;
    visit(item, [&](std::int64_t offset, double expected) {
      with_element_at(offset, [&](auto element) {
        const double difference = static_cast<float>(element) - expected;
        sums[0] += difference * difference;
        sums[1] += expected * expected;
        if (!(difference <= tolerance && difference >= -tolerance)) sums[2 + eighth] += 1;
      });
    });
  }
};

/// Of any type but `double`.
template <class Space>
class RepeatedTensor {
 public:
  RepeatedTensor(const Repeated& repeated, Layout layout, Precision precision)
      : block_("block", repeated.block.values.size()) {
    const auto host = Kokkos::create_mirror_view(block_);
    std::copy(repeated.block.values.begin(), repeated.block.values.end(), host.data());
    Kokkos::deep_copy(block_, host);
    const Placement placement = place(repeated.shape(), layout);
    with_element(precision, [&](auto element) {
      this->allocate<decltype(element)>(repeated.shape(), placement);
    });
    walk_.precision = precision;
    walk_.block = block_.data();
    order_axes(repeated, placement.strides);
  }

  [[nodiscard]] const Tensor& tensor() const { return tensor_; }

  void fill() const { write(1); }
  void fill_with_nan() const { write(NAN); }

  [[nodiscard]] Comparison compare(double tolerance) const {
    const RepeatedComparer comparer{walk_, tolerance};
    const Kokkos::View<double*, Kokkos::HostSpace> sums("sums", comparer.value_count);
    Kokkos::parallel_reduce("compare", Items(0, walk_.items), comparer, sums);
    Space().fence();
    Comparison comparison{.error = std::sqrt(sums(0) / sums(1))};
    std::copy_n(sums.data() + 2, comparison.wrong.size(), comparison.wrong.begin());
    return comparison;
  }

 private:
  using Memory = typename Space::memory_space;
  using Items = Kokkos::RangePolicy<Space, Kokkos::IndexType<std::int64_t>>;

  template <class T>
  void allocate(const Extents& shape, const Placement& placement) {
    const std::size_t bytes = placement.buffer_size * sizeof(T);
    try {
      buffer_ = decltype(buffer_)(Kokkos::view_alloc(Kokkos::WithoutInitializing, "large"), bytes);
    } catch (const std::exception&) {
      throw ShortOfMemory("a tensor of " + std::to_string(bytes) + " bytes cannot be allocated");
    }
    Kokkos::LayoutStride layout;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      layout.dimension[axis] = static_cast<std::size_t>(shape[axis]);
      layout.stride[axis] = static_cast<std::size_t>(placement.strides[axis]);
    }
    T* const first = reinterpret_cast<T*>(buffer_.data()) + placement.offset;
    walk_.data = first;
    tensor_ =
        Kokkos::View<T*****, Kokkos::LayoutStride, Memory, Kokkos::MemoryUnmanaged>(first, layout);
  }

  void order_axes(const Repeated& repeated, const Extents& strides) {
    const Extents block_strides = place(repeated.block.shape, Layout::right).strides;
    for (std::size_t axis = 0; axis < 5; ++axis) {
      walk_.axes[axis] = {repeated.axes[axis], strides[axis], block_strides[axis]};
    }
    std::ranges::sort(walk_.axes, {}, [](const RepeatedWalk::Axis& axis) {
      return axis.extent == 1 ? INT64_MAX : axis.stride;
    });
    const int fastest = walk_.axes[0].extent;
    constexpr bool on_host = Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible;
    walk_.lanes = on_host ? 1 : std::min(fastest, 32);
    walk_.segments = (fastest - 1) / RepeatedWalk::segment_length + 1;
    walk_.items = static_cast<std::int64_t>(element_count(repeated.shape())) / fastest *
                  walk_.lanes * walk_.segments;
  }

  void write(double factor) const {
    Kokkos::parallel_for("write", Items(0, walk_.items), RepeatedWriter{walk_, factor});
    Space().fence();
  }

  Kokkos::View<double*, Memory> block_;
  Kokkos::View<unsigned char*, Memory> buffer_;
  Tensor tensor_;
  RepeatedWalk walk_{};
};

}  // namespace voxfuse::test
