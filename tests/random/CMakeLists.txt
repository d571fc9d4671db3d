# Tests on random kernels. They link the modules' objects, to run a function between two passes.
add_executable(kiln_random_tests
               arithmetic.cpp control.cpp dice.cpp difference.cpp expressions.cpp memory.cpp
               outcome.cpp random_kernel.cpp random_test.cpp writer.cpp)
target_link_libraries(kiln_random_tests PRIVATE kiln_test_main kiln_ir kiln_codegen kiln_runtime)

kiln_add_test(random COMMAND kiln_random_tests ENVIRONMENT KILN_DEVICE=sim)
kiln_add_test(random.cuda COMMAND kiln_random_tests "--test-case=the device agrees*"
              ENVIRONMENT KILN_DEVICE=cuda)
