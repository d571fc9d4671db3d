// A cubin's machine code as text.
#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace kiln::cli {

/// Runs nvdisasm, from the PATH or else from a CUDA toolkit. Throws if there is none.
std::string disassemble(std::span<const std::byte> cubin);

} // namespace kiln::cli
