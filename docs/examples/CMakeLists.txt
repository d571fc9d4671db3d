# Each example is a program that checks its own result. The tests run it on both kinds of device.
foreach(name IN ITEMS demo gelu transpose histogram rms_norm int4_matvec race pinning reference
                      fusing reductions tuning bundling serving)
  add_executable(kiln_example_${name} ${name}.cpp)
  target_link_libraries(kiln_example_${name} PRIVATE kiln::kiln)
  # Optimising them would cost more time than it saves.
  target_compile_options(kiln_example_${name} PRIVATE -O0)
  set_target_properties(kiln_example_${name} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/examples)
  foreach(device IN ITEMS sim cuda)
    add_test(NAME example.${name}.${device} COMMAND kiln_example_${name})
    set_tests_properties(example.${name}.${device} PROPERTIES ENVIRONMENT
                         "KILN_DEVICE=${device};KILN_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache")
  endforeach()
  set_tests_properties(example.${name}.cuda PROPERTIES SKIP_REGULAR_EXPRESSION "cannot use a GPU")
endforeach()

set_tests_properties(example.demo.sim example.demo.cuda PROPERTIES PASS_REGULAR_EXPRESSION
                     "kir 1.*__global__.*registers.*y = 12 14 16 18 20 22 24 26")

# A library for `kiln --load`, which the tests of the command use.
add_library(kiln_example_registering MODULE registering.cpp)
target_link_libraries(kiln_example_registering PRIVATE kiln::kiln)
set_target_properties(kiln_example_registering PROPERTIES OUTPUT_NAME registering)
