# Each module is an object library. Together they make the one shared library.

# What goes into the cpu module instead. Its name has the version, since it shares private types
# with the library.
set(cpu_module_folders ${PROJECT_SOURCE_DIR}/codegen/src/llvm
                       ${PROJECT_SOURCE_DIR}/runtime/src/backends/cpu/module)
set(cpu_module_name kiln_cpu-${PROJECT_VERSION})

function(kiln_glob_cpu_module result)
  list(TRANSFORM cpu_module_folders APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Adds kiln_NAME from this folder's src/. A module names another's private headers by their path
# from the project's root, as in "ir/src/function.hpp".
function(kiln_add_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
  kiln_glob_cpu_module(elsewhere)
  list(REMOVE_ITEM sources ${elsewhere})
  add_library(kiln_${name} OBJECT ${sources})
  target_include_directories(kiln_${name} PUBLIC include ${PROJECT_SOURCE_DIR})
  # Most of a file's compile time goes on its headers, so several share them.
  if(NOT CMAKE_UNITY_BUILD)
    set_target_properties(kiln_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)
  endif()
  # Kiln's calls to its own exported functions may be inlined.
  target_compile_options(kiln_${name} PRIVATE -fno-semantic-interposition)
endfunction()

# Adds kiln::kiln, whose users see the public headers and nothing else.
function(kiln_add_library)
  add_library(kiln SHARED)
  add_library(kiln::kiln ALIAS kiln)
  foreach(module IN LISTS ARGN)
    target_link_libraries(kiln PRIVATE kiln_${module})
    target_include_directories(kiln INTERFACE
                               $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${module}/include>)
  endforeach()
  target_compile_features(kiln PUBLIC cxx_std_20)
  set(exports ${PROJECT_BINARY_DIR}/exports.map)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map.in ${exports} @ONLY)
  set_target_properties(kiln PROPERTIES VERSION ${PROJECT_VERSION} LINK_DEPENDS ${exports}
                        SOVERSION ${PROJECT_VERSION_MAJOR})
  # It is never unloaded, since its threads and the driver's callbacks outlive a host's dlclose.
  target_link_options(kiln PRIVATE LINKER:--version-script,${exports} LINKER:-z,nodelete
                      LINKER:--exclude-libs,ALL LINKER:-Bsymbolic-functions)
endfunction()

# Adds the module that the library loads when the cpu device is first opened. It has its own copy
# of the IR's code, since the library exports none.
function(kiln_add_cpu_module)
  kiln_glob_cpu_module(sources)
  add_library(kiln_cpu MODULE ${sources} ${PROJECT_SOURCE_DIR}/codegen/src/checks.cpp)
  llvm_map_components_to_libnames(llvm_libraries asmparser nativecodegen orcjit passes)
  target_link_libraries(kiln_cpu PRIVATE kiln_ir ${llvm_libraries})
  # Most of its compile time goes on LLVM's headers.
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cpu_module.map)
  set_target_properties(kiln_cpu PROPERTIES OUTPUT_NAME ${cpu_module_name} LINK_DEPENDS ${exports}
                        UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  # Nearly all its run time goes on LLVM too, so optimising it would gain nothing. ThreadSanitizer
  # cannot see the atomics inside LLVM's libraries, and would report their callers.
  target_compile_options(kiln_cpu PRIVATE -O0 -fno-sanitize=thread
                         -include ${PROJECT_SOURCE_DIR}/codegen/src/llvm/plain_allocators.hpp)
  target_link_options(kiln_cpu PRIVATE LINKER:--version-script,${exports} LINKER:--gc-sections
                      LINKER:-z,nodelete)
endfunction()
