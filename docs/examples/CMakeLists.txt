# Each example is a program that the tests build and run.
foreach(name IN ITEMS demo gelu histogram pinning)
  add_executable(kiln_example_${name} ${name}.cpp)
  target_link_libraries(kiln_example_${name} PRIVATE kiln::kiln)
  set_target_properties(kiln_example_${name} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/examples)
  add_test(NAME example.${name} COMMAND kiln_example_${name})
  set_tests_properties(example.${name} PROPERTIES
                       ENVIRONMENT KILN_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
endforeach()

# A library for `kiln --load`, which the tests of the command use.
add_library(kiln_example_registering MODULE registering.cpp)
target_link_libraries(kiln_example_registering PRIVATE kiln::kiln)
set_target_properties(kiln_example_registering PROPERTIES OUTPUT_NAME registering)

# gelu(1) is 0.841345, and there are 2^20 of them.
set_tests_properties(example.gelu PROPERTIES PASS_REGULAR_EXPRESSION "^88221[34]")
set_tests_properties(example.demo PROPERTIES PASS_REGULAR_EXPRESSION
                     "kir 1.*__global__.*registers.*y = 12 14 16 18 20 22 24 26")
set_tests_properties(example.histogram PROPERTIES PASS_REGULAR_EXPRESSION
                     "^0: 25000\n1: 50000\n4: 25000\n$")
