kiln_add_module(runtime)
target_link_libraries(kiln_runtime PUBLIC kiln_ir dlpack::dlpack PRIVATE kiln_codegen kiln_cuda_headers
                                                          Threads::Threads)
set_source_files_properties(src/compile/nvrtc.cpp PROPERTIES COMPILE_DEFINITIONS
                            KILN_NVRTC_LIBRARY="${KILN_NVRTC_LIBRARY}")
set_source_files_properties(src/cpu/jit.cpp PROPERTIES COMPILE_DEFINITIONS
                            KILN_CPU_MODULE="lib${cpu_module_name}.so")
