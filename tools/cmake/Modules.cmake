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
    target_include_directories(kiln INTERFACE ${PROJECT_SOURCE_DIR}/${module}/include)
  endforeach()
  target_compile_features(kiln PUBLIC cxx_std_20)
  # Without --exclude-libs, the library would export LLVM's symbols.
  target_link_options(kiln PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic-functions)
endfunction()
