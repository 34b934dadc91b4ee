// Compiles the kernels for each host execution space that Kokkos was built with.
#include "kokkos_device.hpp"

namespace voxfuse::detail {

#ifdef KOKKOS_ENABLE_SERIAL
template std::shared_ptr<const Device> make_device(const Kokkos::Serial&);
#endif
#ifdef KOKKOS_ENABLE_OPENMP
template std::shared_ptr<const Device> make_device(const Kokkos::OpenMP&);
#endif
#ifdef KOKKOS_ENABLE_THREADS
template std::shared_ptr<const Device> make_device(const Kokkos::Threads&);
#endif
#ifdef KOKKOS_ENABLE_HPX
template std::shared_ptr<const Device> make_device(const Kokkos::Experimental::HPX&);
#endif

}  // namespace voxfuse::detail
