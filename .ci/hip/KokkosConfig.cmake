# Stands for the package of a Kokkos built with HIP: its flags and headers, but no library.
set(Kokkos_DEVICES HIP SERIAL)
set(Kokkos_ENABLE_HIP ON)
set(Kokkos_ENABLE_SERIAL ON)

list(TRANSFORM HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE architecture_flags)
add_library(Kokkos::kokkos INTERFACE IMPORTED)
target_include_directories(Kokkos::kokkos INTERFACE ${HIP_KOKKOS_HEADERS})
target_compile_options(Kokkos::kokkos INTERFACE -fno-gpu-rdc ${architecture_flags})
