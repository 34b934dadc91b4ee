// Kokkos::Views as tensors.
#pragma once

#include <Kokkos_Core.hpp>
#include <type_traits>
#include <voxfuse/tensor.hpp>

namespace voxfuse {
namespace detail {

template <class View>
inline constexpr int rank_of = static_cast<int>(View::traits::rank);

template <class View>
using ElementOf = typename View::non_const_value_type;

/// Kokkos' own half types are float where a back end has none.
template <class T>
inline constexpr bool is_float16 = sizeof(T) == 2 &&
                                   (std::is_same_v<T, Float16> ||
                                    std::is_same_v<T, Kokkos::Experimental::half_t>);

template <class T>
inline constexpr bool is_bfloat16 =
#if KOKKOS_VERSION >= 30600
    (sizeof(T) == 2 && std::is_same_v<T, Kokkos::Experimental::bhalf_t>) ||
#endif
    std::is_same_v<T, BFloat16>;

template <class View>
inline constexpr bool is_writable = !std::is_const_v<typename View::value_type>;

template <class Space, class View>
inline constexpr bool can_reach =
    Kokkos::SpaceAccessibility<Space, typename View::memory_space>::accessible;

}  // namespace detail

template <class T>
[[nodiscard]] constexpr ElementType element_type_of() noexcept {
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, double> || detail::is_float16<T> ||
                    detail::is_bfloat16<T>,
                "voxfuse: the elements of a View must be float or double, or Float16 or BFloat16.");
  if (detail::is_float16<T>) return ElementType::float16;
  if (detail::is_bfloat16<T>) return ElementType::bfloat16;
  return std::is_same_v<T, float> ? ElementType::float32 : ElementType::float64;
}

namespace detail {

template <class View>
struct ViewTraits {
  static_assert(Kokkos::is_view<View>::value, "voxfuse: a tensor must be a Kokkos::View.");

  static constexpr bool writable = is_writable<View>;
  static constexpr MemoryKind memory =
      !can_reach<Kokkos::DefaultHostExecutionSpace, View> ? MemoryKind::device
      : can_reach<Kokkos::DefaultExecutionSpace, View>    ? MemoryKind::shared
                                                          : MemoryKind::host;

  static Borrowed borrow(const View& view) {
    return borrow(view, element_type_of<ElementOf<View>>());
  }

  static Borrowed borrow(const View& view, ElementType type) {
    TensorSpec spec{.type = type};
    if constexpr (rank_of<View> != 0) {
      for (int axis = 0; axis < rank_of<View>; ++axis) {
        spec.shape.push_back(static_cast<std::int64_t>(view.extent(axis)));
        spec.strides.push_back(static_cast<std::int64_t>(view.stride(axis)));
      }
    }
    return {spec, view.data(), memory, writable};
  }
};

}  // namespace detail

/// The element type, shape and strides of a View.
template <class View>
[[nodiscard]] TensorSpec like(const View& view) {
  static_assert(detail::AnyView<View>, "voxfuse: like() takes a Kokkos::View or a Tensor.");
  return detail::ViewTraits<View>::borrow(view).spec;
}

}  // namespace voxfuse
