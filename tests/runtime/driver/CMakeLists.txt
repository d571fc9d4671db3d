# The cuda back end on a stand-in for the driver, which models two GPUs or forwards to a real one.
file(GLOB stand_in_sources CONFIGURE_DEPENDS stand_in/*.cpp)
add_library(kiln_stand_in SHARED ${stand_in_sources})
set_target_properties(kiln_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/stand_in)
target_include_directories(kiln_stand_in PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(kiln_stand_in PRIVATE -O0)
target_link_libraries(kiln_stand_in PUBLIC kiln_cuda_headers)

# Once it is linked, Kiln's dlopen finds it by its name. An RPATH, unlike a RUNPATH, comes before
# LD_LIBRARY_PATH, which in NVIDIA's containers leads to the real driver.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(kiln_driver_tests ${sources} ../stream_faults_test.cpp)
target_link_libraries(kiln_driver_tests PRIVATE kiln_test_support kiln_stand_in)
target_link_options(kiln_driver_tests PRIVATE LINKER:--disable-new-dtags)

find_library(KILN_REAL_DRIVER libcuda.so.1 DOC "The driver that the tests' stand-in forwards to")
set(model KILN_DEVICE=cuda)
if(is_sanitized)
  list(APPEND model KILN_TEST_SAMPLE_CALLS=1)
endif()
set(real KILN_DEVICE=cuda KILN_TEST_REAL_DRIVER=${KILN_REAL_DRIVER})
foreach(mode IN ITEMS model real)
  kiln_add_test(driver.${mode}.failures ENVIRONMENT ${${mode}}
                COMMAND kiln_driver_tests --test-suite=failures)
  kiln_add_test(driver.${mode}.opening ENVIRONMENT ${${mode}}
                COMMAND kiln_driver_tests --no-skip --test-suite=opening)
endforeach()
kiln_add_test(driver.model.lost COMMAND kiln_driver_tests --no-skip --test-suite=lost)
kiln_add_test(driver.model.no_threads COMMAND kiln_driver_tests --no-skip --test-suite=no_helpers)
kiln_add_test(driver.model.two_gpus COMMAND kiln_driver_tests "--test-suite=two GPUs*")
kiln_add_test(driver.model.streams ENVIRONMENT ${model}
              COMMAND kiln_driver_tests
                      "--test-suite=faults of streams*,the host's streams*,loaded code*")
foreach(quirk IN ITEMS old_gpu old_gpus old_driver no_pools slice)
  kiln_add_test(driver.model.${quirk} ENVIRONMENT KILN_TEST_MODEL=${quirk}
                COMMAND kiln_driver_tests --no-skip --test-suite=${quirk})
endforeach()
