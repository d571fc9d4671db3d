// The library's entries in the registry. Each is defined beside its operation.
#pragma once

#include <kiln/kernels/registry.hpp>

namespace kiln::detail {

using Operands = std::span<const Tensor>;

/// What an `Operation` is made of. Its functions get the right number of operands, and only the
/// choices that it takes.
struct OperationEntry {
  std::string name;
  std::string summary;
  std::size_t operand_count = 1;
  std::vector<ops::Option> options{};
  std::vector<std::string> strategies{};
  std::function<std::string(const Device&, Operands, const ops::Choices&)> plan;
  std::function<std::vector<Tensor>(const Stream&, Operands, const ops::Choices&)> run;
  /// Writes its one result to a given tensor. Without it, `run`'s results are copied.
  std::function<void(const Stream&, Operands, const Tensor&, const ops::Choices&)> run_into{};
};

std::vector<OperationEntry> conv_operations();
std::vector<OperationEntry> elementwise_operations();
std::vector<OperationEntry> matmul_operations();
std::vector<OperationEntry> normalize_operations();
std::vector<OperationEntry> reduce_operations();
std::vector<OperationEntry> scan_operations();

} // namespace kiln::detail
