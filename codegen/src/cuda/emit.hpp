// Lowers a function to CUDA source that a person can read and NVRTC compiles with no headers.
// The variable `v7` holds the IR's `%7`.
#pragma once

#include "codegen/src/cuda/fault_record.hpp"
#include "ir/src/function.hpp"
#include "ir/src/signature.hpp"

#include <optional>
#include <string>
#include <vector>

namespace kiln::detail {

struct CudaSource {
  std::string text;
  /// The kernel's symbol.
  std::string entry;
  /// By line of the text, from 0: the instruction that it belongs to, if any.
  std::vector<std::optional<ValueId>> origins;
  /// In the order of their numbers in a `FaultRecord`.
  std::vector<CheckSite> checks;
};

CudaSource emit_cuda(const Function& function, const Signature& signature);

} // namespace kiln::detail
