// What only a GPU has, in CUDA: positions, shuffles and atomics.
#pragma once

#include "codegen/src/cuda/prelude.hpp"

#include <span>
#include <string>

namespace kiln::detail::cuda {

/// `unit_pos`, `cube_pos`, `cube_count` or `absolute_pos`, in the index dtype.
std::string spell_position(Prelude& prelude, const FunctionHeader& header, Op op, Axis axis);

/// A shuffle of one element.
std::string spell_shuffle(Prelude& prelude, const FunctionHeader& header, Op op, StorageType dtype,
                          const std::string& value, const std::string& unit);

/// A statement that does an atomic operation on an element of `array`, and leaves the old value
/// in the variable `result` if there is one. The operands are as in the IR.
std::string spell_atomic(Op op, MemoryOrder order, Type array, const std::string& result,
                         std::span<const std::string> operands);

} // namespace kiln::detail::cuda
