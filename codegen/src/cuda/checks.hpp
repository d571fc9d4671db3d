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

/// The subscript of a checked access, in a form that the address cannot differ from.
std::string spell_checked_subscript(const Writer& out, ValueId access);

/// Whether a `while` must end once its unit has faulted. A skipped load gives 0, so a search that
/// runs off its array would go on for ever.
bool ends_at_fault(const Function& function, ValueId loop);

void emit_bounded(Writer& out, ValueId id);
void emit_assert(Writer& out, ValueId id);

} // namespace kiln::detail::cuda
