// IR to LLVM IR. Each cube is a loop over gangs of units, and a gang's values are LLVM vectors.
#pragma once

#include "ir/src/signature.hpp"

namespace llvm {
class Module;
} // namespace llvm

namespace kiln::detail::native {

/// What the CPU does in one instruction, and how it best streams memory. What it lacks, LLVM would
/// spell out for each element.
struct VectorFeatures {
  /// The narrowest element that it loads and stores under a mask, or 0 if there is none.
  int least_masked_bytes = 0;
  bool gathers = false;
  bool scatters = false;
  /// Whether memory streams more slowly under a mask, so that a whole gang had better use none.
  bool masks_are_slow = false;
  /// How far ahead a loop prefetches. Two pages are further than the memory's latency, even where
  /// gangs take turns at a stretch.
  std::uint64_t bytes_ahead = 8 << 10;
  /// Whether a prefetch fills the first-level cache, and not only the second.
  bool prefetches_to_l1 = false;
};

/// Adds the two symbols of entry_point.hpp to a module that has its data layout. The function has
/// been through the passes.
void emit_llvm(Function function, const Signature& signature, VectorFeatures features,
               llvm::Module& module);

} // namespace kiln::detail::native
