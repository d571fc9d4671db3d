// The type rules that the op table names. Each gives an instruction's result type, or throws the
// error that a kernel's author sees. Where the operands do not imply the type, it is read from
// the instruction.
#pragma once

#include "ir/src/function.hpp"

#include <string_view>

namespace kiln::detail::rules {

using Rule = Type(const Function&, const Instruction&);

// Values: value_rules.cpp.
Rule constant, position, numeric, integral, fixed_width, fast_division, words, bitwise, floating,
    comparison, float_test, selection, conversion;

// Vectors: vector_rules.cpp.
Rule splat, same_bits, extract, join, dot;

// Places: memory_rules.cpp.
Rule parameter, shared, local, var, remote, extent, get, set, bounded, load, store, vector_access,
    atomic, fence;

// Planes, clusters and the world outside the IR: device_rules.cpp.
Rule shuffle, ballot, election, cluster_wide, residency, printing, assertion, ptx;

// Tensor cores: matrix_rules.cpp.
Rule mma, matrices, tile, wgmma, wgmma_group, register_budget;

// The copies and barriers that feed them: pipeline_rules.cpp.
Rule copy_async, copy_group, mbarrier, tensor_map, tma, bulk_copy, tma_group, named_barrier;

// Control: control_rules.cpp.
Rule statement, branch, counter, guard;

inline constexpr Type nothing{.space = Space::None};

/// Throws "cannot VERB TYPE and TYPE; REMEDY".
[[noreturn]] void refuse(const Function& function, const Instruction& instruction,
                         std::string_view remedy);

/// The type of an operand, which must be a value and not a place.
Type value_operand(const Function& function, const Instruction& instruction, std::size_t position);

/// Throws unless the operand is one integer.
void require_integer(const Function& function, const Instruction& instruction, std::size_t position,
                     std::string_view role);

/// The type of a shared array that is followed, among the operands, by its subscript.
Type shared_operand(const Function& function, const Instruction& instruction, std::size_t position);

/// Throws unless the attribute lies from `least` to `most`, and is a multiple of `step`.
void require_attribute(const Function& function, const Instruction& instruction,
                       std::size_t position, std::int64_t least, std::int64_t most,
                       std::int64_t step = 1);

/// Throws unless the cube is made of whole groups of this many units.
void require_whole(const Function& function, const Instruction& instruction, int units);

/// Throws unless `given` is the type that `owner` needs its first block to yield.
void check_yield(const Instruction& owner, Type given);

} // namespace kiln::detail::rules
