# PyTorch is slow to import without its byte code.
set(environment PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python PYTHONDONTWRITEBYTECODE=unset:
                PYTHONPYCACHEPREFIX=set:${CMAKE_CURRENT_BINARY_DIR}/byte_code
                PATH=path_list_prepend:$<TARGET_FILE_DIR:voxfuse_cli>)

# A test for each file, so that they run side by side.
file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  string(REPLACE "test_" "python." name ${name})
  voxfuse_add_script_test(
    ${name} NEEDS ${Python_EXECUTABLE} ${file} LABELS python
    COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/run.py ${VOXFUSE_SKIP_STATUS} ${file})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT_MODIFICATION "${environment}")
endforeach()
