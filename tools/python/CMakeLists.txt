# The Python package. In a build tree it is python/kiln, which links to the sources.
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3 CONFIG REQUIRED)

# Python cannot load a sanitized library. The module's compile commands still serve clang-tidy.
if(is_sanitized)
  set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

set(package ${kiln_python_path}/kiln)
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(kiln_python STABLE_ABI NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(kiln_python PRIVATE kiln_command kiln_llvm kiln_fmt dlpack::dlpack)
target_compile_definitions(kiln_python PRIVATE KILN_VERSION="${PROJECT_VERSION}")
# With a RUNPATH, it would load the system's libstdc++ in place of a conda environment's newer one.
target_link_options(kiln_python PRIVATE LINKER:--exclude-libs,ALL LINKER:--disable-new-dtags)
set_target_properties(kiln_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                      INSTALL_RPATH $ORIGIN/lib)
if(NOT CMAKE_UNITY_BUILD)
  set_target_properties(kiln_python PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 4)
endif()

# nanobind's own sources get neither Kiln's warnings nor its linter.
get_target_property(linked kiln_python LINK_LIBRARIES)
list(FILTER linked INCLUDE REGEX ^nanobind)
target_compile_options(${linked} PRIVATE -w)
set_target_properties(${linked} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

file(GLOB modules CONFIGURE_DEPENDS kiln/*.py kiln/py.typed)
file(GLOB old_links ${package}/*.py)
file(REMOVE ${package}/py.typed ${old_links})
file(MAKE_DIRECTORY ${package})
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()

# The type stubs. The native module's are a folder, since it has a submodule.
set(native_stubs ${package}/_native/__init__.pyi ${package}/_native/approx.pyi)
nanobind_add_stub(kiln_native_stubs MODULE kiln._native RECURSIVE INCLUDE_PRIVATE
                  PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stubs.patterns
                  PYTHON_PATH ${kiln_python_path} OUTPUT ${native_stubs} DEPENDS kiln_python)
add_custom_command(OUTPUT ${package}/ops.pyi DEPENDS kiln kiln_python kiln/_signatures.py
                   COMMAND ${Python_EXECUTABLE} -c
                           "import kiln._signatures as s; print(s.stubs(), end='')" > kiln/ops.pyi
                   WORKING_DIRECTORY ${kiln_python_path} VERBATIM)
add_custom_target(kiln_python_stubs ALL DEPENDS ${package}/ops.pyi)
add_dependencies(kiln_python_stubs kiln_native_stubs)

if(SKBUILD)
  install(TARGETS kiln_python LIBRARY DESTINATION .)
  install(FILES ${package}/ops.pyi DESTINATION .)
  install(FILES ${native_stubs} DESTINATION _native)
endif()
