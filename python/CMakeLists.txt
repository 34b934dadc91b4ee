# The Python package. It is complete in this build folder, for PYTHONPATH.

nanobind_build_library(nanobind-static AS_SYSINCLUDE)
voxfuse_compile_for_host(nanobind-static)

# None includes Kokkos, so no GPU's compiler has to read nanobind.
voxfuse_add_host_objects(voxfuse_bindings src/array.cpp src/models.cpp src/module.cpp src/plans.cpp
                         src/snapshot.cpp src/streaming.cpp src/windows.cpp)
target_link_libraries(voxfuse_bindings PRIVATE nanobind-static)
target_include_directories(voxfuse_bindings SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
nanobind_set_visibility(voxfuse_bindings)

set(package ${CMAKE_CURRENT_BINARY_DIR}/voxfuse)
add_library(voxfuse_python MODULE $<TARGET_OBJECTS:voxfuse_bindings>)
voxfuse_configure_binding(voxfuse_python voxfuse_bindings)
target_link_libraries(voxfuse_python PRIVATE nanobind-static)
set_target_properties(voxfuse_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY
                                                $<1:${package}> INSTALL_RPATH_USE_LINK_PATH ON)
nanobind_extension(voxfuse_python)
nanobind_link_options(voxfuse_python)

if(SKBUILD)
  set_target_properties(voxfuse_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS voxfuse_python DESTINATION voxfuse)
  install(TARGETS voxfuse_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
  return()
endif()

add_custom_target(voxfuse_python_files COMMAND ${CMAKE_COMMAND} -E copy_directory
                                               ${CMAKE_CURRENT_SOURCE_DIR}/voxfuse ${package})
add_dependencies(voxfuse_python voxfuse_python_files)

# What a wheel gets from pyproject.toml, and by which torch.compile finds the back end.
set(metadata ${package}-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: voxfuse\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt
     "[torch_dynamo_backends]\nvoxfuse = voxfuse._torch.backend:compile_graph\n")

if(VOXFUSE_ENABLE_INSTALL)
  set(VOXFUSE_PYTHON_INSTALL_DIR
      lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages
      CACHE STRING "Where the Python package is installed, within the prefix")
  cmake_path(ABSOLUTE_PATH VOXFUSE_PYTHON_INSTALL_DIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX}
             OUTPUT_VARIABLE site_packages)
  voxfuse_set_install_rpath(voxfuse_python ${site_packages}/voxfuse)
  install(TARGETS voxfuse_python DESTINATION ${VOXFUSE_PYTHON_INSTALL_DIR}/voxfuse)
  install(DIRECTORY voxfuse ${metadata} DESTINATION ${VOXFUSE_PYTHON_INSTALL_DIR}
          PATTERN __pycache__ EXCLUDE)
endif()
