kiln_add_module(runtime)
target_link_libraries(kiln_runtime PUBLIC kiln_ir dlpack::dlpack PRIVATE kiln_codegen kiln_cuda_headers
                                                          Threads::Threads)
# src/support/fork.cpp makes a fork wait for the initialisation of a function's static.
target_link_options(kiln_runtime INTERFACE
                    LINKER:--wrap=__cxa_guard_acquire,--wrap=__cxa_guard_release,--wrap=__cxa_guard_abort)
set_source_files_properties(src/store/release.cpp PROPERTIES COMPILE_DEFINITIONS
                            KILN_VERSION="${PROJECT_VERSION}")
set_source_files_properties(src/backends/cuda/nvrtc.cpp PROPERTIES COMPILE_DEFINITIONS
                            KILN_NVRTC_LIBRARY="${KILN_NVRTC_LIBRARY}")
set_source_files_properties(src/backends/cpu/jit.cpp PROPERTIES COMPILE_DEFINITIONS
                            KILN_CPU_MODULE="lib${cpu_module_name}.so")
