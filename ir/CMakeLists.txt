kiln_add_module(ir)
target_link_libraries(kiln_ir PUBLIC kiln_fmt kiln_llvm)
