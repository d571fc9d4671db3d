# The programs that are built on the public API.
add_subdirectory(cli)
if(NOT SKBUILD)
  add_subdirectory(bench)
endif()
if(KILN_BUILD_PYTHON)
  add_subdirectory(python)
endif()
