# Tests of what the simulator reports, and a program that runs their faulty kernels on any device.
file(GLOB faulty_kernels CONFIGURE_DEPENDS faulty/*.cpp)
add_library(kiln_faulty_kernels STATIC ${faulty_kernels})
target_link_libraries(kiln_faulty_kernels PUBLIC kiln_test_options kiln::kiln)

file(GLOB simulator_tests CONFIGURE_DEPENDS *_test.cpp)
add_executable(kiln_simulator_tests ${simulator_tests})
target_link_libraries(kiln_simulator_tests PRIVATE kiln_faulty_kernels kiln_test_support)
kiln_add_test(sim COMMAND kiln_simulator_tests)

add_executable(kiln_run_faulty run_faulty.cpp)
target_link_libraries(kiln_run_faulty PRIVATE kiln_faulty_kernels)
