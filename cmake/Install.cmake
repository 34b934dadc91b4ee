# The installed package. It names its own files by relative paths, so it can be moved.

include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/voxfuse)

# Installs a library as voxfuse::NAME, with the headers in `folder`/include.
function(voxfuse_install_library target name folder)
  set_target_properties(
    ${target}
    PROPERTIES EXPORT_NAME ${name}
               VERSION ${PROJECT_VERSION}
               SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  voxfuse_set_install_rpath(${target} ${CMAKE_INSTALL_FULL_LIBDIR})
  install(TARGETS ${target} EXPORT ${target}-targets INCLUDES
          DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${target}-targets NAMESPACE voxfuse:: DESTINATION ${package_folder})
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/${folder}/include/ TYPE INCLUDE)
endfunction()

function(voxfuse_install_pkg_config name headers libraries)
  file(RELATIVE_PATH includes ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${CMAKE_CURRENT_LIST_DIR}/voxfuse.pc.in cmake/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/cmake/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# The files to link for HDF5. Nothing if it is a static target, whose dependencies are not listed.
function(voxfuse_list_hdf5_files result)
  set(files "")
  foreach(library IN LISTS HDF5_LIBRARIES)
    if(TARGET ${library})
      get_target_property(type ${library} TYPE)
      if(NOT type STREQUAL "SHARED_LIBRARY")
        set(files "")
        break()
      endif()
      get_target_property(library ${library} LOCATION)
    endif()
    list(APPEND files ${library})
  endforeach()
  set(${result} "${files}" PARENT_SCOPE)
endfunction()

voxfuse_install_library(voxfuse voxfuse core)
if(VOXFUSE_ENABLE_MPI)
  voxfuse_install_library(voxfuse_mpi mpi mpi)
endif()
if(VOXFUSE_ENABLE_IO)
  voxfuse_list_hdf5_files(hdf5_files)
  voxfuse_install_library(voxfuse_io io io)
  voxfuse_set_install_rpath(voxfuse_cli ${CMAKE_INSTALL_FULL_BINDIR})
  install(TARGETS voxfuse_cli)
endif()
if(voxfuse_has_c)
  voxfuse_install_library(voxfuse_c c bindings/c)
  voxfuse_install_pkg_config(voxfuse "" -lvoxfuse_c)
endif()
if(voxfuse_has_fortran)
  # Module files differ between compilers, so the source is there for the others.
  set(modules ${CMAKE_INSTALL_INCLUDEDIR}/voxfuse/fortran)
  set_target_properties(voxfuse_fortran PROPERTIES EXPORT_NAME fortran)
  install(TARGETS voxfuse_fortran EXPORT voxfuse_c-targets INCLUDES DESTINATION ${modules})
  install(DIRECTORY ${PROJECT_BINARY_DIR}/bindings/modules/ ${PROJECT_SOURCE_DIR}/bindings/fortran/
          DESTINATION ${modules})
  voxfuse_install_pkg_config(voxfuse-fortran /voxfuse/fortran "-lvoxfuse_fortran -lvoxfuse_c")
endif()

configure_package_config_file(
  ${CMAKE_CURRENT_LIST_DIR}/voxfuseConfig.cmake.in ${PROJECT_BINARY_DIR}/cmake/voxfuseConfig.cmake
  INSTALL_DESTINATION ${package_folder}
  NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/cmake/voxfuseConfigVersion.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(
  FILES ${PROJECT_BINARY_DIR}/cmake/voxfuseConfig.cmake
        ${PROJECT_BINARY_DIR}/cmake/voxfuseConfigVersion.cmake
        ${CMAKE_CURRENT_LIST_DIR}/OnnxMessages.cmake
        ${CMAKE_CURRENT_LIST_DIR}/RepairKokkos.cmake
  DESTINATION ${package_folder})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
