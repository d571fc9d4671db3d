// Lowers a function to CUDA source that a person can read and NVRTC compiles with no headers.
// The variable `v7` holds the IR's `%7`.
#pragma once

#include "codegen/src/cuda/fault_record.hpp"
#include "codegen/src/source.hpp"
#include "ir/src/function/signature.hpp"

namespace kiln::detail {

GeneratedSource emit_cuda(const Function& function, const Signature& signature);

} // namespace kiln::detail
