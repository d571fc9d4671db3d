// Random numbers with no state: each is a function of a seed and a position, so a kernel gives the
// same numbers on every device and in any grid.
#pragma once

#include <kiln/frontend/handles.hpp>

namespace kiln {

/// Philox 4x32-10, of Salmon, Moraes, Dror and Shaw: a u32x4 from a u32x4 counter and a u32x2 key.
[[nodiscard]] KILN_API Int philox(const Int& counter, const Int& key,
                                  Location at = Location::current());

/// A u32x4 of random bits. Each argument is one integer, taken as 64 bits: `seed` is Philox's key,
/// `position` the low half of its counter and `sequence` the high half.
[[nodiscard]] KILN_API Int random_bits(Operand<Kind::Int> seed, const Int& position,
                                       Operand<Kind::Int> sequence = 0);

/// An f32x4, uniform on the multiples of 2^-24 in [0, 1).
[[nodiscard]] KILN_API Float random_uniform(Operand<Kind::Int> seed, const Int& position,
                                            Operand<Kind::Int> sequence = 0);

/// An f32x4 with mean 0 and variance 1, by the Box-Muller transform. Its last bits differ between
/// devices.
[[nodiscard]] KILN_API Float random_normal(Operand<Kind::Int> seed, const Int& position,
                                           Operand<Kind::Int> sequence = 0);

} // namespace kiln
