// Products of f32 on the tensor cores, at nearly full precision.
//
// Each factor x is high + low, where high is what the tensor cores keep of it. A product of the
// factors [low, high, high] and [high, low, high], each three times as long in k, lacks only
// low * low. The small terms come first, so that their sum is not rounded against the large ones.
#pragma once

#include "kernels/src/matmul/problem.hpp"

namespace kiln::detail::matmul {

/// The copies cost about as much as so many plain uses of each element.
inline constexpr std::int64_t least_split_uses = 192;

/// Whether `Tf32x3` is asked for, is within the bound of `Full`, and is faster or is what the
/// strategy's routine needs. Throws if that needs it beyond the bound.
bool takes_three_products(const Target& target, StorageType dtype, const Extents& extents,
                          const PlanConstraints& constraints, std::string_view strategy);

/// The factor with each of `groups` equal parts of its last axis made three times as long. With no
/// stream, it is a placeholder.
Tensor in_three_parts(const Stream* stream, const Tensor& factor, Side side,
                      std::int64_t groups = 1);

} // namespace kiln::detail::matmul
