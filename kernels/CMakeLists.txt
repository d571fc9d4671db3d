kiln_add_module(kernels)
target_link_libraries(kiln_kernels PUBLIC kiln_frontend kiln_runtime)

# Each family's revision is a hash of its pins, so a planner's change makes stored winners stale.
file(GLOB pins CONFIGURE_DEPENDS pins/*.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pins})
set(revisions)
foreach(file IN LISTS pins)
  cmake_path(GET file STEM family)
  file(SHA256 ${file} hash)
  string(SUBSTRING ${hash} 0 12 hash)
  string(APPEND revisions "{\"${family}\",\"${hash}\"},")
endforeach()
set_source_files_properties(src/common/library_tuner.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_DEFINITIONS "KILN_PINNED_REVISIONS=${revisions}")
