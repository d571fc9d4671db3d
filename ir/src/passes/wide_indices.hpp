// Which of a kernel's indices 32 bits may not hold.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// The operands that have one dtype with each other, and with the result or the place if that is
/// an integer. The others, such as a subscript, may be any integer.
struct TypedOperands {
  std::size_t first = 0;
  std::size_t stop = 0;
};

TypedOperands typed_operands(const Instruction& instruction);

/// By `index_of`: the instructions that must treat `index` as 64 bits, in a launch that suits
/// 32-bit indices. For a variable, an array or a guard, that is about all the values that it holds.
std::vector<bool> find_wide_indices(const Function& function);

} // namespace kiln::detail
