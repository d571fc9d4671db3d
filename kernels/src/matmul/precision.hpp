// Products of f32 on the tensor cores, at nearly full precision.
//
// Each factor x is high + low, where high is what the tensor cores keep of it. A product of the
// factors [low, high, high] and [high, low, high], each three times as long in k, lacks only
// low * low. The small terms come first, so that their sum is not rounded against the large ones.
#pragma once

#include "kernels/src/matmul/schedule.hpp"

#include <kiln/kernels/precision.hpp>

namespace kiln::detail::matmul {

/// The copies cost about as much as so many plain uses of each element.
inline constexpr std::int64_t least_split_uses = 192;

/// The one that the two options ask for. Throws if they disagree.
ops::Precision precision_of(std::string_view operation, ops::Precision precision, bool tf32);

/// Whether three products are within the bound of `Full`, and faster.
bool suits_three_products(const Target& target, StorageType dtype, const Extents& extents);

/// The factor with each of `groups` equal parts of its last axis made three times as long. With no
/// stream, it is a placeholder.
Tensor in_three_parts(const Stream* stream, const Tensor& factor, Side side,
                      std::int64_t groups = 1);

} // namespace kiln::detail::matmul
