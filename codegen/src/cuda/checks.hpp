// Bounds checks and assertions.
//
// A unit keeps its first fault in registers, and reports it when it ends. So a check is a few
// predicated instructions with no branch or call, and ptxas can still batch the loads around it.
#pragma once

#include "codegen/src/cuda/writer.hpp"

namespace kiln::detail::cuda {

/// The first lines of the body: none for a kernel without checks.
std::string open_checks(Writer& out);

/// A condition that holds if a checked access may go ahead.
std::string spell_access_check(Writer& out, ValueId access);

/// The subscript of a checked access, in a form that the address cannot differ from.
std::string spell_checked_subscript(const Writer& out, ValueId access);

/// The subscript of the shared array that is operand `array` of an instruction which cannot be
/// skipped, since others wait for it. If it fails its check, it is 0.
std::string spell_safe_subscript(Writer& out, ValueId id, std::size_t array = 0);

/// The cube of the `remote` that is such an instruction's first operand, or 0 if it fails its
/// check.
std::string spell_safe_cube(Writer& out, ValueId id);

/// A condition that holds if the subscript of the tensor that is operand `array` is in range.
std::string spell_tensor_check(Writer& out, ValueId id, std::size_t array);

/// A coordinate of a TMA copy. One that fails its check, and so would wrap, lies beyond the tensor.
std::string spell_safe_coordinate(Writer& out, ValueId copy, ValueId coordinate);

/// One lane of a divisor that is tested. If it is 0, it is 1.
std::string spell_safe_divisor(Writer& out, ValueId division, const std::string& lane);

void emit_bounded(Writer& out, ValueId id);
void emit_assert(Writer& out, ValueId id);

} // namespace kiln::detail::cuda
