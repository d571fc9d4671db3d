// What LLVM makes code for.
#pragma once

#include "codegen/src/llvm/emit.hpp"
#include "runtime/src/backends/cpu/jit.hpp"

#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>

namespace kiln::detail::cpu {

struct Machine {
  /// The host, without the features that `left_out` lists and all that build on them.
  explicit Machine(llvm::StringRef left_out);

  /// For one thread.
  [[nodiscard]] std::unique_ptr<llvm::TargetMachine> instantiate() const;

  llvm::orc::JITTargetMachineBuilder description;
  Host host{};
  native::VectorFeatures features{};
};

/// Throws LLVM's error as Kiln's.
void unwrap(llvm::Error error);

template <class T> T unwrap(llvm::Expected<T> result) {
  unwrap(result.takeError());
  return std::forward<T>(*result);
}

} // namespace kiln::detail::cpu
