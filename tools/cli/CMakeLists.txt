# The kiln command. It sees the library's public headers only.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /main.cpp$)
add_library(kiln_command STATIC ${sources})
target_include_directories(kiln_command INTERFACE .)
target_link_libraries(kiln_command PUBLIC kiln::kiln PRIVATE kiln_llvm kiln_fmt CLI11::CLI11
                                                             ${CMAKE_DL_LIBS})
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_DEFINITIONS
                            KILN_VERSION="${PROJECT_VERSION}")

add_executable(kiln_cli main.cpp)
set_target_properties(kiln_cli PROPERTIES OUTPUT_NAME kiln)
target_link_libraries(kiln_cli PRIVATE kiln_command)
