# The stress test, and all that runs under ThreadSanitizer.
add_executable(kiln_stress_test stress_test.cpp)
target_link_libraries(kiln_stress_test PRIVATE kiln_test_support)
add_dependencies(kiln_stress_test kiln_stand_in)
kiln_add_test(threads.stress.sim COMMAND kiln_stress_test
              ENVIRONMENT KILN_DEVICE=sim KILN_TEST_LAUNCHES=4000)
kiln_add_test(threads.stress.model COMMAND kiln_stress_test
              ENVIRONMENT KILN_DEVICE=cuda KILN_TEST_LAUNCHES=40000
                          LD_LIBRARY_PATH=$<TARGET_FILE_DIR:kiln_stand_in>)
if(KILN_BUILD_CPU)
  kiln_add_test(threads.stress.cpu COMMAND kiln_stress_test
                ENVIRONMENT KILN_DEVICE=cpu KILN_TEST_LAUNCHES=40000)
endif()
kiln_add_test(stress.cuda COMMAND kiln_stress_test ENVIRONMENT KILN_DEVICE=cuda)

# ThreadSanitizer allows no new thread in the child of a process that had several.
if(NOT is_sanitized STREQUAL -fsanitize=thread)
  add_executable(kiln_fork_test fork_test.cpp)
  target_link_libraries(kiln_fork_test PRIVATE kiln_test_support)
  target_compile_definitions(kiln_fork_test PRIVATE $<$<BOOL:${KILN_BUILD_CPU}>:KILN_TEST_HAS_CPU>)
  kiln_add_test(fork COMMAND kiln_fork_test)
endif()

# The batch kernels' cases, and the suites that end in "threads". Other builds run them too.
if(is_sanitized STREQUAL -fsanitize=thread)
  add_custom_target(kiln_thread_tests DEPENDS kiln_stress_test)
  foreach(suite IN ITEMS device driver tune unit)
    add_dependencies(kiln_thread_tests kiln_${suite}_tests)
    kiln_add_test(threads.${suite} COMMAND kiln_${suite}_tests --test-suite=*threads
                  ENVIRONMENT KILN_DEVICE=sim)
  endforeach()
  kiln_add_test(threads.batch COMMAND kiln_device_tests --test-suite=batch
                ENVIRONMENT KILN_DEVICE=sim)
  add_dependencies(kiln_thread_tests kiln_bundle_tests)
  kiln_add_test(threads.bundle COMMAND kiln_bundle_tests --test-suite=*threads
                ENVIRONMENT KILN_NVRTC=$<TARGET_FILE:kiln_stand_in_nvrtc>)
endif()
