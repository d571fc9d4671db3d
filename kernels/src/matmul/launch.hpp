// Queues the kernels of a plan, or of a whole menu.
#pragma once

#include "kernels/src/matmul/plan.hpp"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace kiln::detail::matmul {

/// The problem has some elements.
void launch_plan(const Stream& stream, const Plan& plan, const Problem& problem,
                 const EpilogueSpec& spec);

using EpilogueArgument = Parameter<Epilogue>::Argument;
using ProductLauncher = llvm::function_ref<void(const Grid&, const EpilogueArgument&,
                                                const Parameter<Schedule>::Argument&)>;

/// Any product of factors of this dtype: `multiply` launches its kernel, and whatever that reads.
/// With splits, a second kernel adds those up, and only it runs the epilogue.
void launch_product(const Stream& stream, const Plan& plan, const Extents& extents,
                    StorageType dtype, const Destination& destination, const EpilogueSpec& spec,
                    ProductLauncher multiply);

/// For a kernel that strides over so many pieces of work, one for each unit.
Grid grid_over(const Stream& stream, std::int64_t count);

/// Larger problems than this take the same kernels, until they need 64-bit indices.
inline constexpr std::int64_t most_resized_elements = std::int64_t{1} << 27;

/// A new dense tensor that is broadcast where `like` is. Its last axis lies inside or outside the
/// `row_axes` before it, as `like`'s does. An axis of one element grows if it is one of
/// `varies_with`.
Tensor resized(const Stream& stream, const Tensor& like, const Dims& shape, int row_axes,
               VariesWith varies_with = VariesWith::Elements);
/// The same for each tensor of a destination, and of a problem, which keeps two of its batches.
Destination resized(const Stream& stream, const Destination& like, const Dims& shape);
Problem resized(const Stream& stream, Problem problem, std::int64_t m, std::int64_t n,
                std::int64_t k);

/// Launches each kernel that the matmul may take at other sizes, on new tensors that lie as the
/// problem's do.
void launch_menu(const Stream& stream, const Problem& problem, const EpilogueSpec& spec);

} // namespace kiln::detail::matmul
