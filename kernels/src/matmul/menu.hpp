// The kernels that a matmul may take at other sizes than its own.
#pragma once

#include "kernels/src/matmul/plan.hpp"

namespace kiln::detail::matmul {

/// The problem with other extents, on new tensors that lie as its own do.
Problem resized(const Stream& stream, const Problem& problem, std::int64_t m, std::int64_t n,
                std::int64_t k);

/// Values of m that meet whatever serves these weights: a few rows, each tile's height, and many.
std::vector<std::int64_t> menu_heights(const Extents& extents);

/// Launches each of them on new tensors that lie as the problem's do.
void launch_menu(const Stream& stream, const Problem& problem, const EpilogueSpec& spec);

} // namespace kiln::detail::matmul
