# tests/tools/test_resnet50.py checks a tiny version against NumPy.
add_executable(kiln_example_resnet50 main.cpp network.cpp pooling.cpp)
target_link_libraries(kiln_example_resnet50 PRIVATE kiln::kiln)
set_target_properties(kiln_example_resnet50 PROPERTIES OUTPUT_NAME resnet50
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/examples)

add_test(NAME example.resnet50
         COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/against_pytorch.py --batch 4 --compile none
                 --program $<TARGET_FILE:kiln_example_resnet50>)
set_tests_properties(example.resnet50 PROPERTIES
                     SKIP_REGULAR_EXPRESSION "Skipped: |No module named 'numpy'"
                     ENVIRONMENT KILN_CACHE_DIR=${KILN_TEST_CACHE})
