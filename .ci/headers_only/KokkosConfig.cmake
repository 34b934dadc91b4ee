# Stands for the package of a Kokkos built for a GPU: its headers and flags, but no library.
set(Kokkos_DEVICES ${STAND_IN_DEVICE} SERIAL)
set(Kokkos_ENABLE_${STAND_IN_DEVICE} ON)
set(Kokkos_ENABLE_SERIAL ON)

separate_arguments(stand_in_flags UNIX_COMMAND "${STAND_IN_FLAGS}")
add_library(Kokkos::kokkos INTERFACE IMPORTED)
target_include_directories(Kokkos::kokkos INTERFACE ${STAND_IN_HEADERS})
target_compile_options(Kokkos::kokkos INTERFACE ${stand_in_flags})
