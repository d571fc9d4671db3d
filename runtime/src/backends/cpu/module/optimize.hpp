// LLVM's passes for a kernel.
#pragma once

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace kiln::detail::cpu {

/// A kernel is one function, and already in vectors. So a few passes do what -O2 would, in a
/// fraction of its time.
void optimize(llvm::Module& module, llvm::TargetMachine& machine);

} // namespace kiln::detail::cpu
