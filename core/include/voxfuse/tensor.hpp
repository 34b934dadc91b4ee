#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>
#include <voxfuse/detail/view_traits.hpp>
#include <voxfuse/float16.hpp>
#include <voxfuse/math.hpp>
#include <voxfuse/shape.hpp>

namespace voxfuse {

enum class ElementType { float32, float64, float16, bfloat16 };

[[nodiscard]] std::string_view to_string(ElementType type) noexcept;
[[nodiscard]] std::size_t size_of(ElementType type) noexcept;
/// The accuracy contract's bound on the relative RMS error of an output of this type.
[[nodiscard]] double error_bound(Math math, ElementType type) noexcept;

template <class T>
[[nodiscard]] constexpr ElementType element_type_of() noexcept {
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, double> || detail::is_float16<T> ||
                    detail::is_bfloat16<T>,
                "voxfuse: the elements of a View must be float or double, or Float16 or BFloat16.");
  if (detail::is_float16<T>) return ElementType::float16;
  if (detail::is_bfloat16<T>) return ElementType::bfloat16;
  return std::is_same_v<T, float> ? ElementType::float32 : ElementType::float64;
}

/// A tensor without its data. Strides count elements.
struct TensorSpec {
  ElementType type = ElementType::float32;
  Shape shape{};
  Shape strides{};
};

/// A contiguous tensor whose last axis is the fastest, as in PyTorch and HDF5.
[[nodiscard]] TensorSpec row_major(ElementType type, const Shape& shape);

namespace detail {

template <class View>
TensorSpec spec_of(const View& view, ElementType type) {
  TensorSpec spec{.type = type};
  if constexpr (rank_of<View> != 0) {
    for (int axis = 0; axis < rank_of<View>; ++axis) {
      spec.shape.push_back(static_cast<std::int64_t>(view.extent(axis)));
      spec.strides.push_back(static_cast<std::int64_t>(view.stride(axis)));
    }
  }
  return spec;
}

}  // namespace detail

/// The element type, shape and strides of a View.
template <class View>
[[nodiscard]] TensorSpec like(const View& view) {
  static_assert(detail::AnyView<View>, "voxfuse: like() takes a Kokkos::View or a Tensor.");
  return detail::spec_of(view, element_type_of<detail::ElementOf<View>>());
}

namespace detail {

/// A View's description and address, without a share in its memory.
struct Borrowed {
  TensorSpec spec{};
  const void* data = nullptr;
  Reach reach{};
  bool writable = false;
};

template <AnyView View>
Borrowed borrow(const View& view) {
  return {like(view), view.data(), reach_of<View>, is_writable<View>};
}

struct TensorAccess;

}  // namespace detail

/// Any View of numbers, with its type, rank and layout as run-time values.
/// Like a View, it shares the memory and keeps it alive.
class Tensor {
 public:
  /// No tensor, as for a layer without a bias.
  Tensor() = default;

  template <detail::AnyView View>
  Tensor(const View& view)
      : borrowed_(detail::borrow(view)), owner_(std::make_shared<View>(view)) {}

  /// The same memory under another row-major shape. Throws unless this tensor is row-major
  /// and has as many elements. This is how a rank that is known only at run time is passed.
  [[nodiscard]] Tensor reshaped(const Shape& shape) const;

  explicit operator bool() const noexcept { return owner_ != nullptr; }
  [[nodiscard]] const TensorSpec& spec() const noexcept { return borrowed_.spec; }
  [[nodiscard]] const Shape& shape() const noexcept { return borrowed_.spec.shape; }
  [[nodiscard]] ElementType type() const noexcept { return borrowed_.spec.type; }

  friend const detail::Borrowed& borrow(const Tensor& tensor) noexcept { return tensor.borrowed_; }

 private:
  friend struct detail::TensorAccess;

  detail::Borrowed borrowed_;
  std::shared_ptr<const void> owner_;
};

[[nodiscard]] inline TensorSpec like(const Tensor& tensor) { return tensor.spec(); }

}  // namespace voxfuse
