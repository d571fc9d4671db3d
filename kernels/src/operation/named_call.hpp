// A call with options by name, which are made only if the device remembers no plan for it.
#pragma once

#include <kiln/kernels/operation.hpp>

#include <llvm/ADT/STLFunctionalExtras.h>

namespace kiln::detail {

/// How a key spells its call's options. The same bytes mean something else in each.
enum class OptionSpelling : std::uint8_t { Struct, Choices, FromC };

struct NamedCall {
  std::span<const Tensor> operands;
  /// With none, the call gives new results.
  std::optional<std::span<const Tensor>> outputs;
  ops::Overrides overrides;
  OptionSpelling spelling;
  llvm::function_ref<std::vector<ops::NamedOption>()> make_options;
  const FusedArgs* fused = nullptr;
};

/// As `Operation::run_all` or `run_into`. The key has the operands, and then all that the options
/// are made of.
std::vector<Tensor> run_named(const ops::Operation& operation, const Stream& stream, CallKey& key,
                              const NamedCall& call);

} // namespace kiln::detail
