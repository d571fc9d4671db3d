// IR to LLVM IR. Each cube is a loop over gangs of units, and a gang's values are LLVM vectors.
#pragma once

#include "ir/src/function/signature.hpp"

namespace llvm {
class Module;
} // namespace llvm

namespace kiln::detail::native {

/// What the CPU does in one instruction. What it lacks, LLVM would spell out for each element.
struct VectorFeatures {
  /// The narrowest element that it loads and stores under a mask, or 0 if there is none.
  int least_masked_bytes = 0;
  bool gathers = false;
  bool scatters = false;
  /// AVX-512's products of bf16, and its rounding to bf16.
  bool bf16 = false;
};

/// Adds the two symbols of entry_point.hpp to a module that has its data layout. The function has
/// been through the passes.
void emit_llvm(Function function, const Signature& signature, VectorFeatures features,
               llvm::Module& module);

} // namespace kiln::detail::native
