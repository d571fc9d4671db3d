# Each example is a program that checks its own result. The tests run it on each kind of device.
set(devices sim cuda)
if(KILN_BUILD_CPU)
  list(APPEND devices cpu)
endif()
foreach(name IN ITEMS demo gelu transpose histogram rms_norm int4_matvec race pinning reference
                      fusing reductions tuning bundling embedding serving hopper_matmul
                      tile_softmax tile_matmul tile_attention)
  add_executable(kiln_example_${name} ${name}.cpp)
  target_link_libraries(kiln_example_${name} PRIVATE kiln::kiln)
  # Optimising them would cost more time than it saves.
  target_compile_options(kiln_example_${name} PRIVATE -O0)
  set_target_properties(kiln_example_${name} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/examples)
  foreach(device IN LISTS devices)
    add_test(NAME example.${name}.${device} COMMAND kiln_example_${name})
    set_tests_properties(example.${name}.${device} PROPERTIES ENVIRONMENT
                         "KILN_DEVICE=${device};KILN_CACHE_DIR=${KILN_TEST_CACHE}")
    if(NOT device STREQUAL sim)
      set_tests_properties(example.${name}.${device} PROPERTIES SKIP_REGULAR_EXPRESSION
                           "cannot use a GPU|Skipped: ")
    endif()
  endforeach()
endforeach()

# One source serves older GPUs too.
foreach(name IN ITEMS tile_softmax tile_matmul tile_attention)
  foreach(target IN ITEMS sm_75 sm_80)
    add_test(NAME example.${name}.${target} COMMAND kiln_example_${name})
    set_tests_properties(example.${name}.${target} PROPERTIES ENVIRONMENT KILN_DEVICE=sim:${target})
  endforeach()
endforeach()

list(TRANSFORM devices PREPEND example.demo. OUTPUT_VARIABLE demos)
set_tests_properties(${demos} PROPERTIES PASS_REGULAR_EXPRESSION
                     "kir 1.*__global__.*registers.*y = 12 14 16 18 20 22 24 26")

add_subdirectory(resnet50)

# It runs what python/shipping.py saves, so its test is among the Python package's.
add_executable(kiln_example_shipped shipped.cpp)
target_link_libraries(kiln_example_shipped PRIVATE kiln::kiln)
target_compile_options(kiln_example_shipped PRIVATE -O0)
set_target_properties(kiln_example_shipped PROPERTIES OUTPUT_NAME shipped
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/examples)

add_executable(kiln_example_from_c from_c.c)
target_link_libraries(kiln_example_from_c PRIVATE kiln::kiln)
set_target_properties(kiln_example_from_c PROPERTIES OUTPUT_NAME from_c C_STANDARD 99
                      C_EXTENSIONS OFF LINKER_LANGUAGE CXX
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/examples)
add_test(NAME example.from_c COMMAND kiln_example_from_c)

# These two live in other people's libraries, and are skipped without them.
find_path(KILN_NCCL_INCLUDE nccl.h HINTS ${KILN_CUDA_ROOT}/include)
find_library(KILN_NCCL nccl HINTS ${KILN_CUDA_ROOT}/lib64)
find_library(KILN_CUDA_RUNTIME cudart HINTS ${KILN_CUDA_ROOT}/lib64)
if(KILN_NCCL_INCLUDE AND KILN_NCCL AND KILN_CUDA_RUNTIME)
  add_executable(kiln_example_all_reduce all_reduce.cpp)
  target_include_directories(kiln_example_all_reduce SYSTEM PRIVATE ${KILN_NCCL_INCLUDE})
  target_compile_options(kiln_example_all_reduce PRIVATE -O0)
  target_link_libraries(kiln_example_all_reduce
                        PRIVATE kiln::kiln kiln_cuda_headers ${KILN_NCCL} ${KILN_CUDA_RUNTIME})
  set_target_properties(kiln_example_all_reduce PROPERTIES OUTPUT_NAME all_reduce
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/gpu_examples)
  add_test(NAME example.all_reduce COMMAND kiln_example_all_reduce)
else()
  add_test(NAME example.all_reduce COMMAND echo "Skipped: there is no NCCL, or no CUDA runtime")
endif()
set_tests_properties(example.all_reduce PROPERTIES SKIP_REGULAR_EXPRESSION "Skipped: "
                     ENVIRONMENT KILN_CACHE_DIR=${KILN_TEST_CACHE})

# Libraries for `kiln --load`, which the tests of the command use.
foreach(name IN ITEMS registering count_above)
  add_library(kiln_example_${name} MODULE ${name}.cpp)
  target_link_libraries(kiln_example_${name} PRIVATE kiln::kiln)
  target_compile_options(kiln_example_${name} PRIVATE -O0)
  set_target_properties(kiln_example_${name} PROPERTIES OUTPUT_NAME ${name})
endforeach()
