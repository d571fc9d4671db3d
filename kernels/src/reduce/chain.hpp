// A whole tensor's sum in several kernels.
#pragma once

#include <kiln/kernels/reduce.hpp>

namespace kiln::detail {

/// The intermediates that a chained sum of `x` has. Its axes are in the order of memory.
std::int64_t chain_intermediates(const Tensor& x);

/// Sums parts of `x` into wide intermediates, and those into `out`, each under `stage`. A
/// vector size is for the loads of `x`.
void launch_chain(const Stream& stream, const Tensor& x, const Tensor& out, std::string_view stage,
                  std::optional<int> vector_size);

} // namespace kiln::detail
