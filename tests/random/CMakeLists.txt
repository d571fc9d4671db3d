# Tests on random kernels. They link the modules' objects, to run a function between two passes.
add_executable(kiln_random_tests
               arithmetic.cpp control.cpp dice.cpp difference.cpp every_op_test.cpp
               expressions.cpp memory.cpp outcome.cpp random_kernel.cpp random_test.cpp reduce.cpp
               seeds.cpp tile_kernel.cpp tile_loops.cpp tile_program.cpp tile_test.cpp writer.cpp)
target_link_libraries(kiln_random_tests
                      PRIVATE kiln_test_main kiln_ir kiln_codegen kiln_runtime kiln_frontend)

if(is_sanitized)
  set(sample KILN_RANDOM_KERNELS=10)
endif()
kiln_add_test(random COMMAND kiln_random_tests ENVIRONMENT KILN_DEVICE=sim ${sample})
kiln_add_test(random.cuda COMMAND kiln_random_tests "--test-suite=on the device"
              ENVIRONMENT KILN_DEVICE=cuda)

if(KILN_BUILD_CPU)
  # The module is looked for beside whatever holds the runtime, which here is the program.
  add_dependencies(kiln_random_tests kiln_cpu)
  add_custom_command(TARGET kiln_random_tests POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
                     ../lib/$<TARGET_FILE_NAME:kiln_cpu>
                     $<TARGET_FILE_DIR:kiln_random_tests>/$<TARGET_FILE_NAME:kiln_cpu>)
  kiln_add_test(random.cpu COMMAND kiln_random_tests "--test-suite=on the device"
                ENVIRONMENT KILN_DEVICE=cpu ${sample})
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    # Most CPUs have no masks for narrow elements, and no scatter.
    kiln_add_test(random.cpu.narrow COMMAND kiln_random_tests "--test-suite=on the device"
                  ENVIRONMENT KILN_DEVICE=cpu KILN_CPU_WITHOUT=avx512f KILN_RANDOM_KERNELS=15)
  endif()
endif()
