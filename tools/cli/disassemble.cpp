// nvdisasm reads only files, so the cubin and its text pass through temporary ones.
#include "disassemble.hpp"

#include "fail.hpp"
#include "output.hpp"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Program.h>

#include <array>
#include <cstdlib>

namespace kiln::cli {
namespace {

std::string find_nvdisasm() {
  if (const auto found = llvm::sys::findProgramByName("nvdisasm")) {
    return *found;
  }
  for (const char* root : std::array<const char*, 3>{std::getenv("CUDA_HOME"),
                                                     std::getenv("CUDA_PATH"), "/usr/local/cuda"}) {
    std::string path = fmt::format("{}/bin/nvdisasm", root == nullptr ? "" : root);
    if (root != nullptr && llvm::sys::fs::can_execute(path)) {
      return path;
    }
  }
  fail("--emit sass needs nvdisasm, from the CUDA toolkit; put it on the PATH, or set CUDA_HOME");
}

std::string temporary_file(const char* suffix) {
  llvm::SmallString<128> path;
  if (const std::error_code error = llvm::sys::fs::createTemporaryFile("kiln", suffix, path)) {
    fail("cannot make a temporary file: {}", error.message());
  }
  return std::string(path);
}

} // namespace

std::string disassemble(std::span<const std::byte> cubin) {
  const std::string program = find_nvdisasm();
  const std::string input = temporary_file("cubin");
  const llvm::FileRemover remove_input(input);
  const std::string output = temporary_file("sass");
  const llvm::FileRemover remove_output(output);
  write_files({{input, {as_text(cubin)}}});
  const int status =
      llvm::sys::ExecuteAndWait(program, {program, "--print-code", input}, {},
                                {std::nullopt, llvm::StringRef(output), std::nullopt});
  const auto text = llvm::MemoryBuffer::getFile(output);
  if (status != 0 || !text) {
    fail("{} failed with status {}; it may be older than the cubin's CUDA", program, status);
  }
  return (*text)->getBuffer().str();
}

} // namespace kiln::cli
