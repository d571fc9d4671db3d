// What LLVM needs of the host program while it runs.
#pragma once

#include "ir/src/default_float_environment.hpp"
#include "runtime/src/support/exit_guard.hpp"
#include "runtime/src/support/fork.hpp"

namespace kiln::detail::cpu {

/// Held for each call of the cpu module. LLVM has locks and statics of its own, which neither a
/// fork nor an exit may meet in use.
class JitCall {
  ForkDelay fork_;
  ExitGuard exit_;
  DefaultFloatEnvironment floats_;
};

} // namespace kiln::detail::cpu
