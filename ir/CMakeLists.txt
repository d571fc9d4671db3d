kiln_add_module(ir)
target_link_libraries(kiln_ir PUBLIC fmt::fmt kiln_llvm)
