# Each module is an object library. Together they make the one shared library.

# Adds kiln_NAME from this folder's src/. A module names another's private headers by their path
# from the project's root, as in "ir/src/function.hpp".
function(kiln_add_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
  add_library(kiln_${name} OBJECT ${sources})
  target_include_directories(kiln_${name} PUBLIC include ${PROJECT_SOURCE_DIR})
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
