// Tensors as run-time values. Nothing here needs Kokkos.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <voxfuse/float16.hpp>
#include <voxfuse/math.hpp>
#include <voxfuse/shape.hpp>

namespace voxfuse {

enum class ElementType { float32, float64, float16, bfloat16 };

[[nodiscard]] std::string_view to_string(ElementType type) noexcept;
[[nodiscard]] std::size_t size_of(ElementType type) noexcept;
/// The accuracy contract's bound on the relative RMS error of an output of this type.
[[nodiscard]] double error_bound(Math math, ElementType type) noexcept;

/// A tensor without its data. Strides count elements.
struct TensorSpec {
  ElementType type = ElementType::float32;
  Shape shape{};
  Shape strides{};
};

/// A contiguous tensor whose last axis is the fastest, as in PyTorch and HDF5.
[[nodiscard]] TensorSpec row_major(ElementType type, const Shape& shape);

/// Which processors can read a piece of memory. The device is Kokkos' default execution space, so
/// in a build without a GPU the three are the same.
enum class MemoryKind { host, device, shared };

namespace detail {

/// The same elements under that shape, if the two differ only in axes of one element. Otherwise it
/// is returned as it is.
[[nodiscard]] TensorSpec with_unit_axes_of(const TensorSpec& spec, const Shape& shape);

/// A tensor's description and address, without a share in its memory.
struct Borrowed {
  TensorSpec spec{};
  const void* data = nullptr;
  MemoryKind memory = MemoryKind::host;
  bool writable = false;

  [[nodiscard]] bool is_on_host() const { return memory != MemoryKind::device; }
};

template <class T>
concept AnyView = requires {
  typename T::array_layout;
  typename T::memory_space;
};

/// Passing a View takes <voxfuse/view.hpp>, which defines this.
template <class View>
struct ViewTraits;

struct TensorAccess;

}  // namespace detail

/// Any array of numbers, with its type, rank and layout as run-time values.
class Tensor {
 public:
  /// No tensor, as for a layer without a bias.
  Tensor() = default;

  /// Like a View, it shares the memory and keeps it alive.
  template <detail::AnyView View>
  Tensor(const View& view)
      : borrowed_(detail::ViewTraits<View>::borrow(view)),
        owner_(std::make_shared<View>(view)),
        exists_(true) {}

  /// Memory of the caller's, which must outlive every copy of the tensor unless `owner` keeps it.
  /// Throws for a spec that no memory can have, and for a null or misaligned pointer.
  Tensor(void* data, const TensorSpec& spec, MemoryKind memory,
         std::shared_ptr<const void> owner = {});
  /// The same, but read-only.
  Tensor(const void* data, const TensorSpec& spec, MemoryKind memory,
         std::shared_ptr<const void> owner = {});

  /// The same memory under another row-major shape. Throws unless this tensor is row-major
  /// and has as many elements. This is how a rank that is known only at run time is passed.
  [[nodiscard]] Tensor reshaped(const Shape& shape) const;

  explicit operator bool() const noexcept { return exists_; }
  [[nodiscard]] const TensorSpec& spec() const noexcept { return borrowed_.spec; }
  [[nodiscard]] const Shape& shape() const noexcept { return borrowed_.spec.shape; }
  [[nodiscard]] ElementType type() const noexcept { return borrowed_.spec.type; }

  friend const detail::Borrowed& borrow(const Tensor& tensor) noexcept { return tensor.borrowed_; }

 private:
  friend struct detail::TensorAccess;

  detail::Borrowed borrowed_;
  std::shared_ptr<const void> owner_;
  bool exists_ = false;
  std::shared_ptr<const std::string> name_{};  ///< from `Graph::weight`
};

[[nodiscard]] inline TensorSpec like(const Tensor& tensor) { return tensor.spec(); }

}  // namespace voxfuse
