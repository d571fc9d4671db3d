// The kernels of the softmaxes and the norms.
#pragma once

#include "kernels/src/rows/formulas.hpp"
#include "kernels/src/rows/normalize_plan.hpp"
#include "kernels/src/rows/row.hpp"

#include <kiln/frontend/kernel.hpp>

namespace kiln::detail::rows {

/// What to compute of each row.
struct Recipe {
  Normalization normalization;
  std::optional<Tensor> weight{};
  std::optional<Tensor> bias{};
  double eps = 0;
};

/// A Recipe, as a kernel's parameter.
struct Arithmetic {
  Normalization normalization;
  std::optional<In<Float>> weight;
  std::optional<In<Float>> bias;
  /// Its dtype is the one that is computed in.
  Float eps;
};

/// One operation's kernels, which bear its name. They own their variants, so keep them around.
class NormalizeKernels {
public:
  explicit NormalizeKernels(const std::string& name);

  void launch(const Stream& stream, const NormalizePlan& plan, const Recipe& recipe,
              const RowProblem& problem) const;

private:
  Kernel<void(Scope&, const Rows&, const Arithmetic&, Routine)> whole_;
  /// The two of a split.
  Kernel<void(Scope&, const Rows&, const Arithmetic&, const Divisor&, Out<Float>)> summarize_;
  Kernel<void(Scope&, const Rows&, const Arithmetic&, const Divisor&, In<Float>)> map_;
};

} // namespace kiln::detail::rows
