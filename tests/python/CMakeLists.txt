# Tests of the Python package, by pytest. Python could not load a sanitized library.
if(NOT KILN_BUILD_PYTHON OR is_sanitized)
  return()
endif()

cmake_path(GET Python_EXECUTABLE PARENT_PATH python_folder)
file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM module)
  string(REGEX REPLACE "^test_" "python." name ${module})
  kiln_add_test(${name} COMMAND ${Python_EXECUTABLE} -m pytest -p no:cacheprovider ${script}
                ENVIRONMENT PYTHONPATH=${kiln_python_path} PYTHONDONTWRITEBYTECODE=1
                            KILN_COMMAND=$<TARGET_FILE:kiln_cli>
                            KILN_BUILD_DIR=${PROJECT_BINARY_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT_MODIFICATION
                       PATH=path_list_prepend:${python_folder})
endforeach()
