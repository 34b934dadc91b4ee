// What the public templates ask of a Kokkos::View.
#pragma once

#include <Kokkos_Core.hpp>
#include <type_traits>
#include <voxfuse/float16.hpp>

namespace voxfuse::detail {

template <class T>
concept AnyView = static_cast<bool>(Kokkos::is_view<T>::value);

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

/// Which processors can read a piece of memory.
struct Reach {
  bool host = false;
  bool device = false;
};

template <class View>
inline constexpr Reach reach_of{can_reach<Kokkos::DefaultHostExecutionSpace, View>,
                                can_reach<Kokkos::DefaultExecutionSpace, View>};

}  // namespace voxfuse::detail
