# The C++ tests: one suite for every device, unit tests of the public API, and tests of the IR.
find_package(doctest 2.4 REQUIRED)

# Most of a test's compile time goes on its headers, so several files share them.
if(NOT CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 10)
endif()

set(skip_code 77)
set(test_cache KILN_CACHE_DIR=${KILN_TEST_CACHE})

# What every test program is compiled with. Optimising them would cost more time than it saves.
add_library(kiln_test_options INTERFACE)
target_include_directories(kiln_test_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(kiln_test_options INTERFACE -O0)
target_compile_definitions(kiln_test_options INTERFACE KILN_SKIP_RETURN_CODE=${skip_code}
                           DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_link_libraries(kiln_test_options INTERFACE doctest::doctest Threads::Threads)

add_library(kiln_test_main STATIC support/main.cpp)
target_link_libraries(kiln_test_main PUBLIC kiln_test_options)

add_library(kiln_test_support STATIC support/fixtures.cpp support/matrices.cpp support/numbers.cpp)
target_link_libraries(kiln_test_support PUBLIC kiln_test_main kiln::kiln)

# kiln_add_test(NAME COMMAND program argument... [ENVIRONMENT name=value...])
function(kiln_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "COMMAND;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  list(APPEND test_ENVIRONMENT ${test_cache})
  # doctest succeeds when no case runs.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${test_ENVIRONMENT}" TIMEOUT 1200
                       SKIP_RETURN_CODE ${skip_code} FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endfunction()

file(GLOB language_tests CONFIGURE_DEPENDS frontend/device/*.cpp)
file(GLOB library_tests CONFIGURE_DEPENDS kernels/*.cpp)
list(FILTER library_tests EXCLUDE REGEX "c_api_test|_plan_test|registry_test")
add_executable(kiln_device_tests
               ${language_tests} ${library_tests} runtime/autotuner_test.cpp runtime/harsh_test.cpp
               runtime/background_test.cpp runtime/foreign_test.cpp runtime/memory_test.cpp
               runtime/plan_test.cpp
               runtime/host_test.cpp runtime/ir_kernel_test.cpp runtime/stream_test.cpp
               runtime/stream_faults_test.cpp support/heap.cpp)
target_link_libraries(kiln_device_tests PRIVATE kiln_test_support ${CMAKE_DL_LIBS})

# The whole suite, as the tests NAME.1 to NAME.4.
function(kiln_add_device_shards name)
  foreach(shard RANGE 1 4)
    kiln_add_test(${name}.${shard} COMMAND kiln_device_tests
                  ENVIRONMENT KILN_TEST_SHARD=${shard}/4 ${ARGN})
  endforeach()
endfunction()

kiln_add_device_shards(device.cuda KILN_DEVICE=cuda)
kiln_add_device_shards(device.cuda.64_bit_indices KILN_DEVICE=cuda KILN_TEST_64_BIT_INDICES=1)
if(is_sanitized)
  kiln_add_device_shards(device.sim KILN_DEVICE=sim)
else()
  # NVRTC shows without a GPU that the generated CUDA compiles.
  kiln_add_device_shards(device.sim KILN_DEVICE=sim KILN_TEST_NVRTC=1)
  kiln_add_device_shards(device.sim.64_bit_indices KILN_DEVICE=sim KILN_TEST_64_BIT_INDICES=1)
endif()
kiln_add_test(device.sim.sm_75 COMMAND kiln_device_tests "--test-suite=by architecture"
              ENVIRONMENT KILN_DEVICE=sim:sm_75 KILN_TEST_NVRTC=1 KILN_TEST_64_BIT_INDICES=1)
kiln_add_test(device.sim.sm_80 COMMAND kiln_device_tests "--source-file=*/tile_*"
              ENVIRONMENT KILN_DEVICE=sim:sm_80)

# The simulator checks the plans for the cpu too.
kiln_add_test(device.sim.cpu_plans COMMAND kiln_device_tests
              "--source-file=*/matmul_*,*/conv_test*,*/reduce_test*,*/normalize_test*,*/cumsum_test*,*/tile_*"
              ENVIRONMENT KILN_DEVICE=sim:cpu)
if(KILN_BUILD_CPU)
  if(is_sanitized)
    kiln_add_test(device.cpu.sample COMMAND kiln_device_tests
                  ENVIRONMENT KILN_DEVICE=cpu KILN_TEST_SHARD=1/8)
  else()
    kiln_add_device_shards(device.cpu KILN_DEVICE=cpu)
  endif()
  kiln_add_test(device.cpu.64_bit_indices COMMAND kiln_device_tests
                "--source-file=*/checks_test*,*/control_test*,*/views_test*,*/divisor_test*"
                ENVIRONMENT KILN_DEVICE=cpu KILN_TEST_64_BIT_INDICES=1)
endif()

foreach(subject IN ITEMS illegal_address forked_child full_device huge)
  kiln_add_test(harsh.${subject} ENVIRONMENT KILN_DEVICE=cuda
                COMMAND kiln_device_tests --no-skip --test-suite=harsh_${subject})
  set_tests_properties(harsh.${subject} PROPERTIES RUN_SERIAL ON)
endforeach()

# It measures the whole process.
add_executable(kiln_lifetime_test runtime/lifetime_test.cpp)
target_link_libraries(kiln_lifetime_test PRIVATE kiln_test_support)
set(lifetime_devices sim cuda)
if(KILN_BUILD_CPU)
  list(APPEND lifetime_devices cpu)
endif()
foreach(device IN LISTS lifetime_devices)
  kiln_add_test(lifetime.${device} COMMAND kiln_lifetime_test
                ENVIRONMENT KILN_DEVICE=${device} KILN_TEST_SANITIZED=${is_sanitized})
endforeach()

add_executable(kiln_statics_test runtime/statics.cpp)
target_link_libraries(kiln_statics_test PRIVATE kiln_test_options kiln::kiln)
add_dependencies(kiln_statics_test kiln_stand_in)
kiln_add_test(statics.sim COMMAND kiln_statics_test ENVIRONMENT KILN_DEVICE=sim)
kiln_add_test(statics.cuda COMMAND kiln_statics_test ENVIRONMENT KILN_DEVICE=cuda)
kiln_add_test(statics.model COMMAND kiln_statics_test
              ENVIRONMENT KILN_DEVICE=cuda LD_LIBRARY_PATH=$<TARGET_FILE_DIR:kiln_stand_in>)
set_tests_properties(statics.sim statics.cuda statics.model PROPERTIES FAIL_REGULAR_EXPRESSION ".")

# A locale with a decimal comma, which few machines have installed.
set(locales ${CMAKE_CURRENT_BINARY_DIR}/locales)
find_program(KILN_LOCALEDEF localedef REQUIRED)
add_custom_command(OUTPUT ${locales}/de_DE.UTF-8/LC_NUMERIC
                   COMMAND ${CMAKE_COMMAND} -E make_directory ${locales}
                   COMMAND ${KILN_LOCALEDEF} -i de_DE -f UTF-8 ${locales}/de_DE.UTF-8)

add_executable(kiln_unit_tests
               codegen/cuda_test.cpp frontend/cache_test.cpp frontend/errors_test.cpp
               frontend/misuse_test.cpp frontend/names_test.cpp frontend/refused_parameter.cpp
               frontend/tensor_core_errors_test.cpp frontend/tile_code_test.cpp
               frontend/tile_errors_test.cpp kernels/matmul_plan_test.cpp
               kernels/attention_plan_test.cpp kernels/conv_plan_test.cpp kernels/menu_plan_test.cpp
               kernels/c_api_test.cpp kernels/registry_test.cpp runtime/device_test.cpp
               runtime/dlpack_test.cpp runtime/log_test.cpp runtime/scalars_test.cpp
               runtime/tensor_test.cpp runtime/testing_test.cpp support/heap.cpp
               runtime/cpu_quota_test.cpp ../runtime/src/support/cpu_quota.cpp
               ${locales}/de_DE.UTF-8/LC_NUMERIC)
if(KILN_BUILD_CPU)
  target_sources(kiln_unit_tests PRIVATE runtime/cpu_test.cpp)
endif()
target_compile_definitions(kiln_unit_tests PRIVATE KILN_TEST_LOCALES="${locales}")
target_link_libraries(kiln_unit_tests PRIVATE kiln_test_support)
kiln_add_test(unit COMMAND kiln_unit_tests)

kiln_add_test(unit.no_nvrtc COMMAND kiln_unit_tests --no-skip --test-suite=no_nvrtc
              ENVIRONMENT KILN_NVRTC=/missing)

# A kernel with a parameter of this type must not compile, and the compiler must say why.
function(kiln_refuse_parameter name type complaint)
  add_test(NAME refused.${name} COMMAND_EXPAND_LISTS
           COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only "-DKILN_TEST_PARAMETER=${type}"
                   "-I$<JOIN:$<TARGET_PROPERTY:kiln,INTERFACE_INCLUDE_DIRECTORIES>,;-I>"
                   ${CMAKE_CURRENT_SOURCE_DIR}/frontend/refused_parameter.cpp)
  set_tests_properties(refused.${name} PROPERTIES PASS_REGULAR_EXPRESSION "failed.*${complaint}")
endfunction()
kiln_refuse_parameter(float float "write Float for a run-time argument")
kiln_refuse_parameter(float_field HoldsFloat "write Float for a run-time argument")
kiln_refuse_parameter(pointer "const char*" "pass memory as a Tensor")
kiln_refuse_parameter(pointer_field HoldsPointer "pass memory as a Tensor")
kiln_refuse_parameter(range SecretRange "or an aggregate of them")

# It links the module's objects, since the shared library hides what is tested here.
file(GLOB ir_tests CONFIGURE_DEPENDS ir/*_test.cpp)
add_executable(kiln_ir_tests ${ir_tests})
target_link_libraries(kiln_ir_tests PRIVATE kiln_test_main kiln_ir)
kiln_add_test(ir COMMAND kiln_ir_tests)

add_subdirectory(runtime/bundle)
add_subdirectory(runtime/driver)
add_subdirectory(runtime/sim)
add_subdirectory(runtime/tune)
add_subdirectory(random)
add_subdirectory(tools)
add_subdirectory(python)
add_subdirectory(pins)
add_subdirectory(lit)
add_subdirectory(fuzz)
add_subdirectory(package)
add_subdirectory(threads)
