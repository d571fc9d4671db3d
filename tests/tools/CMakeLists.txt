# Tests of the command, with NumPy as the oracle, and of the source tree's layering.

# Debian's python3-numpy serves only the system's interpreter, which need not be first on PATH.
find_program(KILN_PYTHON python3 HINTS /usr/bin DOC "A Python 3 that has NumPy" REQUIRED)

file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
set(with_package "test_(matmul|conv)_random")
if(is_sanitized) # Python could not load the library.
  list(FILTER scripts EXCLUDE REGEX "test_c_api|${with_package}")
elseif(NOT KILN_BUILD_PYTHON)
  list(FILTER scripts EXCLUDE REGEX ${with_package})
endif()
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM module)
  string(REGEX REPLACE "^test_" "tools." name ${module})
  set(python ${KILN_PYTHON})
  set(variables KILN_COMMAND=$<TARGET_FILE:kiln_cli>)
  if(module MATCHES ${with_package})
    set(python ${Python_EXECUTABLE})
    list(APPEND variables PYTHONPATH=${kiln_python_path})
  endif()
  add_test(NAME ${name} COMMAND ${python} -B -m unittest ${module}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${variables}")
endforeach()

add_library(kiln_test_profiler MODULE profiler.cpp)
target_link_libraries(kiln_test_profiler PRIVATE kiln_cuda_headers)
