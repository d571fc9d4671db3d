// What the library's operations share, beyond the public toolkit.
#pragma once

#include <kiln/kernels/elementwise.hpp>
#include <kiln/kernels/operation.hpp>
#include <kiln/kernels/strategy.hpp>

#include <llvm/ADT/STLFunctionalExtras.h>

namespace kiln::detail {

using ops::autotune;
using ops::heuristic;
using ops::Knob;
using ops::largest_knob;
using ops::may_share_elements;
using ops::parse_strategy;
using ops::refuse_strategy;
inline constexpr std::string_view general_strategy = ops::general;

/// Which of a menu's rows for any layout to launch.
enum class Forms : std::uint8_t {
  Fitting, ///< The one for this call.
  All,     ///< Each, on tensors of no account.
};

std::vector<Tensor> tensors_among(std::span<const TensorOrScalar> operands);

/// One whose stored winners go stale when kernels/pins/FAMILY.txt changes, which it does with that
/// family's plans and generated code.
Autotuner library_tuner(std::string_view family, std::string operation,
                        std::vector<std::string> candidates, AutotunerOptions options = {});

/// The registry's entries. Each function is defined beside its operations.
std::vector<ops::Operation> conv_operations();
std::vector<ops::Operation> elementwise_operations();
std::vector<ops::Operation> matmul_operations();
std::vector<ops::Operation> normalize_operations();
std::vector<ops::Operation> reduce_operations();
std::vector<ops::Operation> scan_operations();

} // namespace kiln::detail
