# Tests of the autotuner that need no GPU. They bring a back end of their own, so they link the
# modules' objects.
file(GLOB tune_tests CONFIGURE_DEPENDS *.cpp)
add_executable(kiln_tune_tests ${tune_tests})
target_link_libraries(kiln_tune_tests PRIVATE kiln_test_main kiln_ir kiln_codegen kiln_runtime
                                              kiln_frontend kiln_kernels)
target_compile_definitions(kiln_tune_tests PRIVATE
                           KILN_TEST_WINNERS="${CMAKE_CURRENT_SOURCE_DIR}/version_2")
kiln_add_test(tune COMMAND kiln_tune_tests)
