// Bounds checks and assertions.
//
// A unit keeps its first fault in registers, and reports it when it ends. So a check is a few
// predicated instructions with no branch or call, and ptxas can still batch the loads around it.
#pragma once

#include "codegen/src/cuda/writer.hpp"

namespace kiln::detail::cuda {

/// Whether the kernel takes a `FaultChannel`.
bool has_checks(const Function& function);

/// The first lines of the body: none for a kernel without checks.
std::string open_checks(Prelude& prelude, const Function& function);

/// A condition that holds if a checked access may go ahead.
std::string spell_access_check(Writer& out, ValueId access);

void emit_bounded(Writer& out, ValueId id);
void emit_assert(Writer& out, ValueId id);

} // namespace kiln::detail::cuda
