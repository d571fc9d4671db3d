// The order of the elements of any dtype, as unsigned keys, and the search for the k greatest keys.
#pragma once

#include "kernels/src/common/library.hpp"
#include "kernels/src/common/library_kernel.hpp"

namespace kiln::detail::selection {

/// How many bits the keys of a dtype have.
inline int key_bits(StorageType dtype) { return 8 * static_cast<int>(size_of(dtype)); }

/// A u32 for each lane, or a u64 for 64 bits, which orders as the element does.
Int key_of(const Number& x);
/// The same, in the reverse order if `is_descending`.
Int key_of(const Number& x, const Bool& is_descending);

/// Which keys are among the greatest k.
struct Threshold {
  /// Those above `high`, and `ties` of those from `low` to `high`.
  Int low;
  Int high;
  Int ties;
};

/// Has `visit` take each of a unit's keys.
using ForEachKey = std::function<void(const std::function<void(const Int&)>& visit)>;

/// Settles 11 bits in each pass over the keys, from the highest down, and stops once all the ties
/// are wanted. The keys are those of the whole cube, or of its cluster, and `k` is from 1 to their
/// number. They have the dtype `dtype`, and at most `bits` bits.
Threshold find_threshold(Scope& s, StorageType dtype, const Int& bits, const Int& k,
                         const ForEachKey& for_each_key);

} // namespace kiln::detail::selection
