# Programs outside the checkout, built from the archive. They could not load a sanitized library.
if(KILN_INSTALL AND PROJECT_IS_TOP_LEVEL AND NOT is_sanitized)
  kiln_add_test(package COMMAND ${KILN_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_package.py
                ENVIRONMENT KILN_BUILD=${PROJECT_BINARY_DIR} KILN_VERSION=${PROJECT_VERSION}
                            CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER})
endif()
