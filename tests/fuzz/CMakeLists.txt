# libFuzzer targets for the files that Kiln reads. `tools/dev fuzz` runs them. In any other build,
# each is a test that reads its seeds.
option(KILN_FUZZ "Link the fuzz targets with libFuzzer" OFF)

# They link the modules' objects, since the shared library hides what is tested here.
function(kiln_add_fuzzer format)
  add_executable(kiln_fuzz_${format} ${format}.cpp ${ARGN})
  target_link_libraries(kiln_fuzz_${format} PRIVATE kiln_ir)
  if(KILN_FUZZ)
    target_link_options(kiln_fuzz_${format} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(kiln_fuzz_${format} PRIVATE replay.cpp)
  endif()
  file(GLOB seeds CONFIGURE_DEPENDS ${format}/*.${format})
  add_test(NAME fuzz.${format} COMMAND kiln_fuzz_${format} ${seeds})
endfunction()

kiln_add_fuzzer(kir $<$<BOOL:${KILN_FUZZ}>:kir_mutator.cpp>)
target_link_libraries(kiln_fuzz_kir PRIVATE kiln_codegen)

set(reader array.cpp input.cpp npy.cpp npy_header.cpp output.cpp)
list(TRANSFORM reader PREPEND ${PROJECT_SOURCE_DIR}/tools/cli/)
kiln_add_fuzzer(npy ${reader} ${PROJECT_SOURCE_DIR}/runtime/src/memory/dims.cpp)
target_include_directories(kiln_fuzz_npy PRIVATE ${PROJECT_SOURCE_DIR}/runtime/include)
