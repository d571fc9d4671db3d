// Each function writes the statements of one kind of instruction.
#pragma once

#include "codegen/src/cuda/writer.hpp"

namespace kiln::detail::cuda {

// emit.cpp
void emit_block(Writer& out, const Block& block);

// control.cpp
void emit_if(Writer& out, ValueId id);
void emit_for(Writer& out, ValueId id);
void emit_while(Writer& out, ValueId id);
void emit_guard(Writer& out, ValueId id);

// values.cpp
void emit_constant(Writer& out, ValueId id);
void emit_elementwise(Writer& out, ValueId id);
void emit_extract(Writer& out, ValueId id);
void emit_join(Writer& out, ValueId id);
void emit_dot(Writer& out, ValueId id);

// hiding.cpp
/// One lane of a bool, as an operand of `and`, `or` or `xor`.
std::string spell_logic_operand(Writer& out, ValueId operand, const std::string& lane);
void emit_reinterpret(Writer& out, ValueId id);

// packed.cpp
/// Writes an elementwise instruction on pairs of narrow floats, and says whether the target can.
bool emit_packed(Writer& out, ValueId id);

// memory.cpp
void emit_shared(Writer& out, ValueId id);
void emit_remote(Writer& out, ValueId id);
/// The address of an aligned vector. A subscript between two rounds down, so it cannot trap.
std::string spell_aligned(std::string_view base, std::string_view index, std::int64_t lanes);
/// The 32-bit address of the element of shared memory that operand `array` and the next one name.
std::string spell_shared_address(Writer& out, ValueId id, std::size_t array = 0);
/// A load, a store or an atomic.
void emit_access(Writer& out, ValueId id);

// units.cpp
void emit_position(Writer& out, ValueId id);
void emit_shuffle(Writer& out, ValueId id);
/// The unit's position in its cube.
std::string unit_number(Dim3 units);
/// A barrier, a ballot or an election.
void emit_collective(Writer& out, ValueId id);

// matrices.cpp
void emit_mma(Writer& out, ValueId id);
/// A `load_matrices` or a `store_matrices`.
void emit_matrices(Writer& out, ValueId id);
void emit_tile(Writer& out, ValueId id);
void emit_wgmma(Writer& out, ValueId id);
/// A `wgmma_fence` or a `wgmma_wait`.
void emit_wgmma_ordering(Writer& out, ValueId id);

// pipelines.cpp
void emit_copy_async(Writer& out, ValueId id);
void emit_mbarrier(Writer& out, ValueId id);
void emit_tensor_map(Writer& out, ValueId id);
void emit_tma(Writer& out, ValueId id);
void emit_bulk_copy(Writer& out, ValueId id);
/// Any other commit, wait, fence or budget.
void emit_pacing(Writer& out, ValueId id);

// verbatim.cpp
void emit_print(Writer& out, ValueId id);
void emit_ptx(Writer& out, ValueId id);

} // namespace kiln::detail::cuda
