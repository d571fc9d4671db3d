cmake_minimum_required(VERSION 3.25)
# C is only for LLVM's CMake package, which compiles C probes.
project(kiln VERSION 0.1.0 DESCRIPTION "A C++20 JIT kernel compiler" LANGUAGES C CXX)

option(KILN_BUILD_TOOLS "Build the command and the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(KILN_BUILD_TESTS "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})
option(KILN_INSTALL "Add Kiln to what `cmake --install` installs" ${PROJECT_IS_TOP_LEVEL})

include(tools/cmake/Settings.cmake)
include(tools/cmake/Dependencies.cmake)
include(tools/cmake/Modules.cmake)

set(modules ir codegen runtime frontend kernels)
foreach(module IN LISTS modules)
  add_subdirectory(${module})
endforeach()
kiln_add_library(${modules})

if(KILN_BUILD_TOOLS OR KILN_BUILD_TESTS)
  add_subdirectory(tools)
endif()
if(KILN_INSTALL)
  include(tools/cmake/Install.cmake)
endif()
if(KILN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(docs/examples)
  add_subdirectory(tests)
endif()
