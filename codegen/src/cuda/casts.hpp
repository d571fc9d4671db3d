// Conversions in CUDA, with the IR's meaning where C++ leaves one undefined.
#pragma once

#include "codegen/src/cuda/prelude.hpp"

#include <string>

namespace kiln::detail::cuda {

/// `cast` of one element.
std::string spell_cast(Prelude& prelude, const std::string& value, StorageType from,
                       StorageType to);

/// An i32 that NVVM cannot see into, at no cost. It keeps code from two faults of CUDA 13.0:
/// - NVVM takes sign-extended bit fields at bits 0 and 16 of a word for its two whole halves, and
///   makes a wrong `dp2a` of a sum of their products;
/// - NVVM narrows arithmetic to 16 bits, where ptxas does not wrap the negation of 0x8000.
std::string opaque(Prelude& prelude, const std::string& value);

/// Picks between a result's two f32 neighbours the one that rounds to a narrow float as the result
/// would.
std::string spell_round_to_odd(Prelude& prelude, std::string_view down, std::string_view up);

/// Whether one instruction rounds two f32 to this dtype.
bool narrows_in_pairs(const Prelude& prelude, StorageType to);

/// The instruction that rounds two f32 to a narrow dtype. It gives an unsigned integer with the
/// bits of both.
std::string spell_narrow_pair(Prelude& prelude, const std::string& low, const std::string& high,
                              StorageType to);

/// Two fp8 in a u16 as two f16 in a u32, for targets with fp8 instructions.
std::string spell_widen_pair(Prelude& prelude, const std::string& pair, StorageType from);

} // namespace kiln::detail::cuda
