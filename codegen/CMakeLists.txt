kiln_add_module(codegen)
target_link_libraries(kiln_codegen PUBLIC kiln_ir)
