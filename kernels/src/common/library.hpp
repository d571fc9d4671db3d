// What the library's operations share, beyond the public toolkit.
#pragma once

#include <kiln/kernels/elementwise.hpp>
#include <kiln/kernels/operation.hpp>
#include <kiln/kernels/strategy.hpp>

#include <llvm/ADT/STLFunctionalExtras.h>

#include <bit>

namespace kiln::detail {

using ops::autotune;
using ops::heuristic;
using ops::Knob;
using ops::largest_knob;
using ops::parse_strategy;
using ops::refuse_strategy;

std::vector<Tensor> tensors_among(std::span<const TensorOrScalar> operands);

/// The same list, with `replace(tensor)` in the place of each tensor.
using ReplaceTensor = llvm::function_ref<Tensor(const Tensor&)>;
std::vector<Tensor> replaced(std::span<const Tensor> tensors, ReplaceTensor replace);
std::vector<TensorOrScalar> replaced(std::span<const TensorOrScalar> operands,
                                     ReplaceTensor replace);

/// A tensor's axes from its longest stride to its shortest.
Dims memory_order(const Tensor& tensor);

/// The least power of two that is no smaller, and the greatest that is no larger. Both are 1 for 0.
inline std::int64_t power_above(std::int64_t n) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(n)));
}
inline std::int64_t power_below(std::int64_t n) {
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(n) | 1U));
}

/// A tuner whose stored winners go stale when kernels/pins/FAMILY.txt changes, which it does with
/// that family's plans and generated code.
Autotuner library_tuner(std::string_view family, std::string operation,
                        std::vector<std::string> candidates, AutotunerOptions options = {});

/// The registry's entries. Each function is defined beside its operations.
std::vector<ops::Operation> attention_operations();
std::vector<ops::Operation> conv_operations();
std::vector<ops::Operation> elementwise_operations();
std::vector<ops::Operation> index_operations();
std::vector<ops::Operation> matmul_operations();
std::vector<ops::Operation> normalize_operations();
std::vector<ops::Operation> random_operations();
std::vector<ops::Operation> reduce_operations();
std::vector<ops::Operation> sample_operations();
std::vector<ops::Operation> scan_operations();
std::vector<ops::Operation> sort_operations();

} // namespace kiln::detail
