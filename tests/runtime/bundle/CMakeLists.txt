# Tests of the disk cache, bundles and compiling, which need no GPU. They go through an NVRTC that
# they can watch, hold and fail.
add_library(kiln_stand_in_nvrtc SHARED stand_in_nvrtc.cpp)
target_include_directories(kiln_stand_in_nvrtc PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(kiln_stand_in_nvrtc PRIVATE KILN_NVRTC_LIBRARY="${KILN_NVRTC_LIBRARY}")
target_link_libraries(kiln_stand_in_nvrtc PRIVATE kiln_cuda_headers)
set_target_properties(kiln_stand_in_nvrtc PROPERTIES CXX_VISIBILITY_PRESET default)

file(GLOB bundle_tests CONFIGURE_DEPENDS *_test.cpp)
add_executable(kiln_bundle_tests ${bundle_tests} failing_writes.cpp ../tune/clocked_device.cpp)
target_link_libraries(kiln_bundle_tests PRIVATE kiln_test_main kiln_stand_in_nvrtc kiln_ir
                                                kiln_codegen kiln_runtime kiln_frontend kiln_kernels)

set(stand_in KILN_NVRTC=$<TARGET_FILE:kiln_stand_in_nvrtc>)
if(is_sanitized) # These plan thousands of problems.
  set(sample "--test-case-exclude=a bundle of one*convolution*,the general plans cover*")
endif()
kiln_add_test(bundle COMMAND kiln_bundle_tests ${sample} ENVIRONMENT ${stand_in})
# NVRTC is looked for and loaded once in a process, so these each have their own.
kiln_add_test(bundle.nvrtc_faults ENVIRONMENT ${stand_in}
              COMMAND kiln_bundle_tests --no-skip --test-suite=nvrtc_faults)
kiln_add_test(bundle.no_nvrtc ENVIRONMENT ${stand_in}
              COMMAND kiln_bundle_tests --no-skip --test-suite=no_nvrtc)
