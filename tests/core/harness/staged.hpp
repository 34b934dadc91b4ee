// An Array in a View of any rank, type, memory space and layout.
#pragma once

#include <Kokkos_Core.hpp>
#include <cstring>
#include <type_traits>
#include <vector>
#include <voxfuse/tensor.hpp>

#include "core/harness/setup.hpp"

namespace voxfuse::test {

/// Calls `body` with a number of the library's type for that precision.
template <class Body>
auto with_element(Precision precision, const Body& body) {
  if (precision == Precision::float16) return body(Float16{});
  if (precision == Precision::bfloat16) return body(BFloat16{});
  return precision == Precision::float32 ? body(float{}) : body(double{});
}

/// Everything in its buffer that is not an element holds NaN.
class Staged {
 public:
  Staged(const Array& array, Layout layout, Precision precision, bool on_host)
      : shape_(array.shape), placement_(place(shape_, layout)), precision_(precision) {
    with_element(precision, [&](auto element) { this->stage<decltype(element)>(array, on_host); });
  }

  [[nodiscard]] const Tensor& tensor() const { return tensor_; }

  [[nodiscard]] Array read() const {
    return with_element(precision_,
                        [&](auto element) { return this->read_as<decltype(element)>(); });
  }

  /// How many numbers in the buffer are not as they were staged, with or without the elements.
  [[nodiscard]] std::size_t changes(bool count_elements) const {
    const std::size_t width = initial_.size() / placement_.buffer_size;
    Bytes now = download();
    if (!count_elements) {
      for_each_index(shape_, [&](const Extents& index, std::size_t /*position*/) {
        const std::size_t byte = placement_.address(index) * width;
        std::memcpy(&now[byte], &initial_[byte], width);
      });
    }
    if (now == initial_) return 0;
    std::size_t count = 0;
    for (std::size_t byte = 0; byte < now.size(); byte += width) {
      if (std::memcmp(&now[byte], &initial_[byte], width) != 0) ++count;
    }
    return count;
  }

  /// Empty if it is staged on the host.
  [[nodiscard]] auto device_buffer() const { return device_; }

  void overwrite_with_nan() const { upload(Bytes(initial_.size(), nan_byte)); }

  /// Numbers of any type made of this byte are NaN.
  static constexpr unsigned char nan_byte = 0xFF;

 private:
  using Bytes = std::vector<unsigned char>;
  using DeviceMemory = Kokkos::DefaultExecutionSpace::memory_space;
  template <class Data, class Memory>
  using Strided = Kokkos::View<Data, Kokkos::LayoutStride, Memory, Kokkos::MemoryUnmanaged>;
  template <class T>
  using Wide = std::conditional_t<sizeof(T) == 2, float, T>;
  template <class Byte>
  using HostSpan = Kokkos::View<Byte*, Kokkos::HostSpace, Kokkos::MemoryUnmanaged>;

  template <class T>
  void stage(const Array& array, bool on_host) {
    initial_.assign(placement_.buffer_size * sizeof(T), nan_byte);
    for_each_index(shape_, [&](const Extents& index, std::size_t position) {
      const auto element = static_cast<T>(static_cast<Wide<T>>(array.values[position]));
      std::memcpy(&initial_[placement_.address(index) * sizeof(T)], &element, sizeof(T));
    });
    if (on_host) {
      allocate<T>(host_);
    } else {
      allocate<T>(device_);
    }
    upload(initial_);
  }

  template <class T, class Memory>
  void allocate(Kokkos::View<unsigned char*, Memory>& buffer) {
    buffer = Kokkos::View<unsigned char*, Memory>(
        Kokkos::view_alloc(Kokkos::WithoutInitializing, "staged"), initial_.size());
    T* first = reinterpret_cast<T*>(buffer.data()) + placement_.offset;
    tensor_ = shape_.empty() ? Tensor(Kokkos::View<T, Memory, Kokkos::MemoryUnmanaged>(first))
                             : strided_tensor<T*, Memory>(first);
  }

  /// Adds axes to `Data` until it has the rank of the shape.
  template <class Data, class Memory, std::size_t Rank = 1, class T>
  [[nodiscard]] Tensor strided_tensor(T* first) const {
    if constexpr (Rank < 6) {
      if (Rank < shape_.size()) return strided_tensor<Data*, Memory, Rank + 1>(first);
    }
    Kokkos::LayoutStride layout;
    for (std::size_t axis = 0; axis < Rank; ++axis) {
      layout.dimension[axis] = static_cast<std::size_t>(shape_[axis]);
      layout.stride[axis] = static_cast<std::size_t>(placement_.strides[axis]);
    }
    return Strided<Data, Memory>(first, layout);
  }

  template <class T>
  [[nodiscard]] Array read_as() const {
    const Bytes bytes = download();
    Array array = filled(shape_, 0);
    for_each_index(shape_, [&](const Extents& index, std::size_t position) {
      T element{};
      std::memcpy(&element, &bytes[placement_.address(index) * sizeof(T)], sizeof(T));
      array.values[position] = static_cast<Wide<T>>(element);
    });
    return array;
  }

  void upload(const Bytes& bytes) const {
    const HostSpan<const unsigned char> source(bytes.data(), bytes.size());
    if (host_.size() != 0) {
      Kokkos::deep_copy(host_, source);
    } else {
      Kokkos::deep_copy(device_, source);
    }
  }

  [[nodiscard]] Bytes download() const {
    Bytes bytes(initial_.size());
    const HostSpan<unsigned char> destination(bytes.data(), bytes.size());
    if (host_.size() != 0) {
      Kokkos::deep_copy(destination, host_);
    } else {
      Kokkos::deep_copy(destination, device_);
    }
    return bytes;
  }

  Extents shape_;
  Placement placement_;
  Precision precision_;
  Bytes initial_;
  Kokkos::View<unsigned char*, Kokkos::HostSpace> host_;  // one of these two is the buffer
  Kokkos::View<unsigned char*, DeviceMemory> device_;
  Tensor tensor_;
};

}  // namespace voxfuse::test
