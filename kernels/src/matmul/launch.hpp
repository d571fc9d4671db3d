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

/// The problem with other extents, on new tensors that lie as its own do.
Problem resized(const Stream& stream, const Problem& problem, std::int64_t m, std::int64_t n,
                std::int64_t k);

/// Values of m that meet whatever serves these weights: a few rows, each tile's height, and many.
std::vector<std::int64_t> menu_heights(const Extents& extents);

/// Launches each kernel that the matmul may take at other sizes, on new tensors that lie as the
/// problem's do.
void launch_menu(const Stream& stream, const Problem& problem, const EpilogueSpec& spec);

} // namespace kiln::detail::matmul
