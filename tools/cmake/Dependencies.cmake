# Finds fmt, DLPack, LLVM's Support library, and the headers of the CUDA driver and NVRTC.
find_package(fmt 9 REQUIRED)
find_package(dlpack REQUIRED)
find_package(Threads REQUIRED)
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)

add_library(kiln_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt.cpp)
target_link_libraries(kiln_fmt PUBLIC fmt::fmt)

add_library(kiln_llvm INTERFACE)
target_include_directories(kiln_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(kiln_llvm INTERFACE LLVMSupport)

# Neither CUDA library is linked. KILN_CUDA_ROOT is a toolkit, or NVIDIA's wheels unpacked.
find_path(KILN_CUDA_ROOT include/nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
          DOC "A folder with CUDA 13's include/cuda.h, include/nvrtc.h and libnvrtc" REQUIRED)
find_file(KILN_NVRTC_LIBRARY libnvrtc.so.13 HINTS ${KILN_CUDA_ROOT} PATH_SUFFIXES lib64 lib
          DOC "The NVRTC that Kiln loads unless KILN_NVRTC names another" REQUIRED)

add_library(kiln_cuda_headers INTERFACE)
target_include_directories(kiln_cuda_headers SYSTEM INTERFACE ${KILN_CUDA_ROOT}/include)
target_link_libraries(kiln_cuda_headers INTERFACE ${CMAKE_DL_LIBS})
