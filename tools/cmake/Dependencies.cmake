# Finds the system's packages, and the headers of the CUDA driver and NVRTC.

# The arguments after the first are find_package's.
macro(kiln_find_package debian_package name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    list(APPEND missing_packages ${debian_package})
  endif()
endmacro()

set(missing_packages "")
kiln_find_package(libfmt-dev fmt 9)
kiln_find_package(libdlpack-dev dlpack)
kiln_find_package(llvm-19-dev LLVM 19.1 CONFIG HINTS /usr/lib/llvm-19)
# LLVM's libraries link these two, and Debian's package of them depends on neither.
kiln_find_package(zlib1g-dev ZLIB)
kiln_find_package(libzstd-dev zstd)
if(KILN_BUILD_TOOLS OR KILN_BUILD_TESTS)
  kiln_find_package(libcli11-dev CLI11 2)
endif()
if(KILN_BUILD_PYTHON)
  kiln_find_package(python3-dev Python 3.11 COMPONENTS Interpreter Development.Module
                    ${SKBUILD_SABI_COMPONENT})
endif()
if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "Kiln's build lacks system packages. On Debian or Ubuntu, run\n"
                      "  apt-get install ${missing_packages}")
endif()
find_package(Threads REQUIRED)

add_library(kiln_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt.cpp)
target_link_libraries(kiln_fmt PUBLIC fmt::fmt)

add_library(kiln_llvm INTERFACE)
target_include_directories(kiln_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(kiln_llvm INTERFACE LLVMSupport)

# Neither CUDA library is linked. KILN_CUDA_ROOT is a toolkit, or NVIDIA's wheels unpacked.
if(SKBUILD)
  # A wheel has no KILN_NVRTC_LIBRARY: it finds NVRTC through the library's rpath.
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia.cu13 as c; print(c.__path__[0])"
                  OUTPUT_VARIABLE KILN_CUDA_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
else()
  find_path(KILN_CUDA_ROOT include/nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
            DOC "A folder with CUDA 13's include/cuda.h, include/nvrtc.h and libnvrtc" REQUIRED)
  find_file(KILN_NVRTC_LIBRARY libnvrtc.so.13 HINTS ${KILN_CUDA_ROOT} PATH_SUFFIXES lib64 lib
            DOC "The NVRTC that Kiln loads unless KILN_NVRTC names another" REQUIRED)
endif()

add_library(kiln_cuda_headers INTERFACE)
target_include_directories(kiln_cuda_headers SYSTEM INTERFACE ${KILN_CUDA_ROOT}/include)
target_link_libraries(kiln_cuda_headers INTERFACE ${CMAKE_DL_LIBS})
