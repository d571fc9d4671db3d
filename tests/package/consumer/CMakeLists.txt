# A user's project. The tests copy it out of the checkout, with the examples that it names.
cmake_minimum_required(VERSION 3.25)
set(LANGUAGES C CXX CACHE STRING "C alone shows that the package needs no C++ compiler")
project(consumer LANGUAGES ${LANGUAGES})

if(KILN_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(kiln GIT_REPOSITORY ${KILN_GIT_URL} GIT_TAG ${KILN_GIT_TAG})
  FetchContent_MakeAvailable(kiln)
else()
  find_package(kiln ${WANTED_VERSION} REQUIRED)
endif()

add_executable(from_c from_c.c)
target_link_libraries(from_c PRIVATE kiln::kiln)

if(CXX IN_LIST LANGUAGES)
  add_executable(demo demo.cpp)
  target_link_libraries(demo PRIVATE kiln::kiln)
endif()
