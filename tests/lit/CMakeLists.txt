# Regression tests of generated kernels, through lit and FileCheck.
find_program(KILN_LIT NAMES lit.py lit HINTS ${LLVM_TOOLS_BINARY_DIR}/../build/utils/lit
             DOC "LLVM's test runner" REQUIRED)
# The tests that need both compilers are unsupported without them.
find_program(KILN_GCC g++)
find_program(KILN_CLANG NAMES clang++-19 clang++)

set(site ${CMAKE_CURRENT_BINARY_DIR}/lit.site.cfg.py)
string(CONFIGURE [[
config.kiln_command = "$<TARGET_FILE:kiln_cli>"
config.kiln_examples = "$<TARGET_FILE_DIR:kiln_example_demo>"
config.kiln_library = "$<TARGET_FILE:kiln>"
config.kiln_includes = "$<TARGET_PROPERTY:kiln,INTERFACE_INCLUDE_DIRECTORIES>".split(";")
config.kiln_cache = "@KILN_TEST_CACHE@"
config.llvm_tools = "@LLVM_TOOLS_BINARY_DIR@"
config.compilers = {"gcc": "@KILN_GCC@", "clang": "@KILN_CLANG@"}
config.test_exec_root = "@CMAKE_CURRENT_BINARY_DIR@"
lit_config.load_config(config, "@CMAKE_CURRENT_SOURCE_DIR@/lit.cfg.py")
]] settings @ONLY)
file(GENERATE OUTPUT ${site} CONTENT "${settings}")

foreach(folder IN ITEMS examples kernels library passes)
  add_test(NAME lit.${folder} COMMAND ${KILN_PYTHON} -B ${KILN_LIT} --verbose --workers 1
                                      ${CMAKE_CURRENT_BINARY_DIR}/${folder})
endforeach()
