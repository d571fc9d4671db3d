// The library's entries in the registry. Each is defined beside its operation.
#pragma once

#include <kiln/kernels/registry.hpp>

namespace kiln::detail {

/// The only way to derive from `Operation`, which is therefore free to gain functions.
class LibraryOperation : public ops::Operation {};

const ops::Operation& gelu_operation();
const ops::Operation& sum_operation();

/// The operand of an operation that takes one. Throws if there are more or fewer.
const Tensor& only_operand(const ops::Operation& operation, std::span<const Tensor> operands);

} // namespace kiln::detail
