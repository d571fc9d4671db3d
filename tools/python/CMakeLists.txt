# The Python package. In a build tree it is python/kiln, which links to the sources.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3 CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/kiln)
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(kiln_python STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(kiln_python PRIVATE kiln_command kiln_llvm kiln_fmt dlpack::dlpack)
target_compile_definitions(kiln_python PRIVATE KILN_VERSION="${PROJECT_VERSION}")
# With a RUNPATH, it would load the system's libstdc++ in place of a conda environment's newer one.
target_link_options(kiln_python PRIVATE LINKER:--exclude-libs,ALL LINKER:--disable-new-dtags)
set_target_properties(kiln_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                      INSTALL_RPATH $ORIGIN/lib)
get_target_property(linked kiln_python LINK_LIBRARIES)
list(FILTER linked INCLUDE REGEX ^nanobind)
target_compile_options(${linked} PRIVATE -w)

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kiln kiln/*.py kiln/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(name IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kiln/${name} ${package}/${name} SYMBOLIC)
endforeach()
