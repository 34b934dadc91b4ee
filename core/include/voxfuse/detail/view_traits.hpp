// What the public templates ask of a Kokkos::View.
#pragma once

#include <Kokkos_Core.hpp>
#include <type_traits>

namespace voxfuse::detail {

template <class T>
concept AnyView = static_cast<bool>(Kokkos::is_view<T>::value);

template <class View>
inline constexpr int rank_of = static_cast<int>(View::traits::rank);

template <class View>
using ElementOf = typename View::non_const_value_type;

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
