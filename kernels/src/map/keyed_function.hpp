// An Elementwise as a kernel's parameter. It is a constant, whose key is what it computes.
#pragma once

#include <kiln/frontend/parameters.hpp>
#include <kiln/kernels/elementwise.hpp>

namespace kiln::detail {

/// The function must outlive it.
class KeyedFunction {
public:
  /// Traces the function on vectors of these dtypes. Throws unless it works lane by lane.
  KeyedFunction(const Elementwise& function, std::span<const StorageType> dtypes, int lanes,
                const Target& target);
  /// With no trace, for a kernel's one function, if the dtypes of its tensors decide all of it.
  KeyedFunction(const Elementwise& function, int lanes) : function_(&function), lanes_(lanes) {}

  [[nodiscard]] int lanes() const { return lanes_; }
  [[nodiscard]] const Fingerprint& fingerprint() const { return fingerprint_; }
  /// Those that the trace found.
  [[nodiscard]] const std::vector<StorageType>& result_dtypes() const { return result_dtypes_; }

  /// Each operand has `lanes()` lanes or one, and each result has `lanes()`.
  [[nodiscard]] std::vector<Number> expand(Scope& s, const std::vector<Number>& operands) const;

private:
  const Elementwise* function_;
  int lanes_;
  Fingerprint fingerprint_{};
  std::vector<StorageType> result_dtypes_;
};

template <> struct Parameter<KeyedFunction> {
  using Argument = KeyedFunction;
  static void collect(KernelArguments& arguments, const KeyedFunction& function) {
    add_bytes(arguments.key, function.fingerprint());
    add_bytes(arguments.key, function.lanes());
  }
  static KeyedFunction declare(Declarer& declarer, const KeyedFunction& function) {
    declarer.skip();
    return function;
  }
};

std::vector<StorageType> dtypes_of(std::span<const TensorOrScalar> operands);

} // namespace kiln::detail
