// Queues the kernels of a plan, and the copies of factors that those take.
#pragma once

#include "kernels/src/matmul/planning.hpp"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace kiln::detail::matmul {

/// The problem has some elements.
void launch_plan(const Stream& stream, const Plan& plan, const Problem& problem,
                 const EpilogueSpec& spec);

using ProductLauncher = llvm::function_ref<void(const Grid&, const EpilogueArgument&,
                                                const Parameter<Schedule>::Argument&)>;

/// Any product of factors of this dtype: `multiply` launches its kernel, and whatever that reads.
/// With splits, a second kernel adds those up, and only it runs the epilogue.
void launch_product(const Stream& stream, const Plan& plan, const Extents& extents,
                    StorageType dtype, const Destination& destination, const EpilogueSpec& spec,
                    ProductLauncher multiply);

/// Queues a contiguous copy for wide loads, in which zeros fill up each of the groups to so many
/// channels. The last axis is the channels, which is a matmul's k, and the others count pixels.
Tensor pack(const Stream& stream, const Tensor& tensor, std::int64_t groups, std::int64_t channels);

/// The copies for `Tf32x3` cost about as much as so many plain uses of each element.
inline constexpr std::int64_t least_split_uses = 192;

/// Whether `Tf32x3` is asked for, is within the bound of `Full`, and is faster or is what the
/// strategy's routine needs. Throws if that needs it beyond the bound.
bool takes_three_products(const Target& target, StorageType dtype, const Extents& extents,
                          const PlanConstraints& constraints, std::string_view strategy);

/// Each factor x is high + low, where high is what the tensor cores keep of it. A product of the
/// factors [low, high, high] and [high, low, high], each three times as long in k, lacks only
/// low * low. The small terms come first, so that their sum is not rounded against the large ones.
///
/// This gives the factor with each of `groups` equal parts of its last axis made three times as
/// long. With no stream, it is a placeholder.
Tensor in_three_parts(const Stream* stream, const Tensor& factor, Side side,
                      std::int64_t groups = 1);

} // namespace kiln::detail::matmul
