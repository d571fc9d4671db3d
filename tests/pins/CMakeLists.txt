# The library's plans and generated code, against kernels/pins.
add_library(kiln_pinned_calls MODULE calls.cpp)
target_link_libraries(kiln_pinned_calls PRIVATE kiln_test_options kiln::kiln)

add_test(NAME pins COMMAND ${KILN_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/pins.py check
                           $<TARGET_FILE:kiln_cli> $<TARGET_FILE:kiln_pinned_calls>)
