# The C++ parts of the benchmarks, which `python3 tools/bench` drives.
add_library(kiln_bench_operations MODULE matmul.cpp tiles.cpp)
target_include_directories(kiln_bench_operations PRIVATE ${PROJECT_SOURCE_DIR}/docs/examples)
target_link_libraries(kiln_bench_operations PRIVATE kiln::kiln)

add_library(kiln_bench_cpu MODULE cpu_work.cpp)
target_link_libraries(kiln_bench_cpu PRIVATE kiln::kiln)

add_executable(kiln_bench_host host_times.cpp)
target_link_libraries(kiln_bench_host PRIVATE kiln::kiln kiln_cuda_headers ${KILN_NVRTC_LIBRARY})

add_executable(kiln_bench_calls call_times.cpp)
target_link_libraries(kiln_bench_calls PRIVATE kiln::kiln kiln_cuda_headers dlpack::dlpack)

add_executable(kiln_bench_lowering lowering_times.cpp)
target_link_libraries(kiln_bench_lowering PRIVATE kiln::kiln)

add_executable(kiln_bench_checks check_times.cpp)
target_link_libraries(kiln_bench_checks PRIVATE kiln::kiln)

add_executable(kiln_bench_bundle bundle_times.cpp)
target_link_libraries(kiln_bench_bundle PRIVATE kiln::kiln)

add_executable(kiln_bench_menus menu_times.cpp)
target_link_libraries(kiln_bench_menus PRIVATE kiln::kiln)

add_executable(kiln_bench_batch batch_times.cpp)
target_link_libraries(kiln_bench_batch PRIVATE kiln::kiln kiln_cuda_headers)
