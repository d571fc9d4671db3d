// The outside of a generated kernel: its name, and the parameters that its Signature lays out.
#pragma once

#include "codegen/src/cuda/prelude.hpp"
#include "ir/src/function/signature.hpp"

#include <string>

namespace kiln::detail::cuda {

/// `prefix`, then the letters and digits of a user's label. The prefix keeps the result apart
/// from CUDA's own names and from every other identifier.
std::string identifier(std::string prefix, std::string_view label);

/// The kernel's symbol.
std::string entry_name(const Function& function);

/// A tensor parameter's name, or the field that holds a scalar one.
std::string parameter_name(const Function& function, ValueId parameter);

/// The expression that reads a slot from the parameter `scalars`.
std::string read_scalar(const Function& function, const ScalarSlot& slot);

/// The parameter that holds a `tensor_map`.
std::string map_name(std::size_t slot);

/// Whether nothing writes the kernel's inputs while it runs.
bool has_constant_inputs(const Function& function, const Signature& signature);

/// The `Scalars` struct, then the kernel's declaration up to its opening brace.
std::string declare_kernel(Prelude& prelude, const Function& function, const Signature& signature);

} // namespace kiln::detail::cuda
