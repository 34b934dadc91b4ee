// The one kernel that is compiled in the caller's file: their functor, on the output in place.
#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>
#include <type_traits>
#include <voxfuse/detail/element_walk.hpp>

namespace voxfuse::detail {

template <class T, class Functor>
struct FunctorKernel {
  ElementWalk walk;
  Functor functor;

  KOKKOS_FUNCTION void operator()(std::int64_t index) const {
    std::int64_t offset = 0;
    int axis = 0;
    for (; axis + 1 < walk.rank; ++axis) {
      offset += index % walk.extents[axis] * walk.strides[axis];
      index /= walk.extents[axis];
    }
    offset += index * walk.strides[axis];
    if constexpr (std::is_same_v<T, float>) {
      if (walk.type == ElementType::float16) return update<Float16>(offset);
      if (walk.type == ElementType::bfloat16) return update<BFloat16>(offset);
    }
    update<T>(offset);
  }

  template <class Element>
  KOKKOS_FUNCTION void update(std::int64_t offset) const {
    Element& element = static_cast<Element*>(walk.data)[offset];
    element = static_cast<Element>(static_cast<T>(functor(static_cast<T>(element))));
  }
};

template <class ExecutionSpace, class Functor>
FunctorPass make_functor_pass(const ExecutionSpace& exec, const Functor& functor) {
  static_assert(std::is_invocable_r_v<double, const Functor&, float> &&
                    std::is_invocable_r_v<double, const Functor&, double>,
                "voxfuse: a tail's functor must take one number and return one.");
  // The hint keeps a large functor out of constant memory, which would make the host wait.
  using Policy = Kokkos::RangePolicy<ExecutionSpace, Kokkos::IndexType<std::int64_t>,
                                     Kokkos::Experimental::WorkItemProperty::HintLightWeight_t>;
  return [exec, functor, label = std::string("voxfuse::functor")](const ElementWalk& walk) {
    const Policy elements(exec, 0, walk.count);
    if (walk.type != ElementType::float64) {
      Kokkos::parallel_for(label, elements, FunctorKernel<float, Functor>{walk, functor});
    } else {
      Kokkos::parallel_for(label, elements, FunctorKernel<double, Functor>{walk, functor});
    }
  };
}

}  // namespace voxfuse::detail
