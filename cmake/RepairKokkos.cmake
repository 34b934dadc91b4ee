# Mends the CMake packages of Debian's Kokkos. Include this before find_package(Kokkos), and call
# voxfuse_repair_kokkos() after it. It is installed too, because a user's project finds Kokkos anew.

# libkokkos-dev 5.2 names two archives that it does not ship, which makes find_package fail. They
# hold no code. CMake's generated check passes over a target whose "xcframework" is a folder.
set(_cmake_import_check_xcframework_for_Kokkos::kokkosalgorithms "${CMAKE_CURRENT_LIST_DIR}")
set(_cmake_import_check_xcframework_for_Kokkos::kokkossimd "${CMAKE_CURRENT_LIST_DIR}")

function(voxfuse_drop_absent_kokkos_archives)
  foreach(archive IN ITEMS Kokkos::kokkosalgorithms Kokkos::kokkossimd)
    if(NOT TARGET ${archive})
      continue()
    endif()
    get_target_property(file ${archive} IMPORTED_LOCATION_NONE)
    if(file AND NOT EXISTS "${file}")
      get_target_property(libraries Kokkos::kokkos INTERFACE_LINK_LIBRARIES)
      list(REMOVE_ITEM libraries ${archive})
      set_target_properties(Kokkos::kokkos PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
    endif()
  endforeach()
endfunction()

# Debian 12's Kokkos 3.4 is a part of Trilinos, and names an include folder that does not exist.
function(voxfuse_correct_trilinos_include_folder)
  get_target_property(named Kokkos::kokkos INTERFACE_INCLUDE_DIRECTORIES)
  # Kokkos_INCLUDE_DIRS is right, but is not set in every scope that can see the target.
  get_target_property(library trilinos_kokkoscore LOCATION)
  cmake_path(GET library PARENT_PATH library_folder)
  foreach(folder IN LISTS named Kokkos_INCLUDE_DIRS
                    ITEMS "${library_folder}/../../include/trilinos")
    if(EXISTS "${folder}/Kokkos_Core.hpp")
      if(NOT folder IN_LIST named)
        file(REAL_PATH "${folder}" folder)
        set_target_properties(Kokkos::kokkos PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${folder}")
      endif()
      return()
    endif()
  endforeach()
endfunction()

function(voxfuse_repair_kokkos)
  voxfuse_drop_absent_kokkos_archives()
  if(TARGET trilinos_kokkoscore)
    voxfuse_correct_trilinos_include_folder()
  endif()
endfunction()
