// The matmul as an operation.
#include "kernels/src/matmul/launch.hpp"
#include "kernels/src/matmul/menu.hpp"
#include "kernels/src/matmul/precision.hpp"
#include "kernels/src/matmul/product_operation.hpp"

#include <fmt/core.h>

namespace kiln {
namespace detail::matmul {
namespace {

/// One call, whose operands have been checked. It refers to them, and to the options.
class MatmulCall {
public:
  explicit MatmulCall(const ops::Call<ops::MatmulOptions>& call)
      : target_(call.target), a_(call.operands[0]), b_(call.operands[1]),
        precision_(precision_of("matmul", call.options.precision, call.options.tf32)),
        lanes_(call.vector_size),
        spec_(matmul_epilogue(call.target, a_, b_, call.options, given_dtype(call))) {}

  [[nodiscard]] Tensor result() const { return Tensor::placeholder(spec_.out_dtype, spec_.shape); }

  void check(const Tensor& out) const { spec_.check_output(out, a_, b_); }

  void launch(const Stream& stream, const ops::CallInfo& call) const {
    if (call.output().size() > 0 && call.strategy == ops::general) {
      const Problem problem = problem_for(&stream, call.output()).padded();
      return launch_matmul(stream, general_plan(target_, problem.a.dtype(), plain_constraints()),
                           problem, spec_);
    }
    const auto [problem, constraints] = to_plan(&stream, call.output());
    const Plan plan = plan_matmul(target_, problem, constraints, call.strategy);
    if (call.output().size() > 0) {
      launch_matmul(stream, plan, problem, spec_);
    }
  }

  void launch_menu(const Stream& stream, const Tensor& out) const {
    const Problem problem = oriented(target_, problem_for(nullptr, out));
    matmul::launch_menu(stream, problem, plain_constraints(), spec_);
    const Extents extents = problem.extents();
    if (precision_ == ops::Precision::Tf32x3 && out.size() > 0) {
      const auto [own, constraints] =
          at_precision(&stream, resized(stream, problem, least_split_uses, extents.n, extents.k));
      launch_matmul(stream, plan_matmul(target_, own, constraints, heuristic), own, spec_);
      matmul::launch_menu(stream, own, constraints, spec_);
    }
  }

  [[nodiscard]] std::string describe(const ops::CallInfo& call) const {
    const auto [problem, constraints] = to_plan(nullptr, call.output());
    return describe_plan(plan_matmul(target_, problem, constraints, call.strategy));
  }

  [[nodiscard]] TuningKey key(const Tensor& out) const {
    const auto [problem, constraints] = to_plan(nullptr, out);
    const auto layout_of = [](const Tensor& tensor) {
      if (allows_tma_load(tensor)) {
        return "rows";
      }
      return allows_tma_load(swapped(tensor)) ? "columns" : "misaligned";
    };
    const Extents extents = problem.extents();
    const bool is_fused = problem.epilogue_operands.size() > 1 ||
                          spec_.activation != ops::Activation::None || spec_.function;
    return {.dtypes = {problem.a.dtype(), problem.out.dtype()},
            .sizes = {extents.batches, extents.m, extents.n, extents.k},
            .layout = fmt::format("{} {} {}{}{}", layout_of(problem.a), layout_of(problem.b),
                                  layout_of(problem.out), constraints.tf32 ? " tf32" : "",
                                  is_fused ? " fused" : "")};
  }

private:
  [[nodiscard]] Problem problem_for(const Stream* stream, const Tensor& out) const {
    return {spec_.multiplied(stream, a_),
            spec_.multiplied(stream, b_),
            {out, spec_.operands, spec_.dtype}};
  }

  [[nodiscard]] PlanConstraints plain_constraints() const {
    return {.tf32 = precision_ == ops::Precision::Tf32, .lanes = lanes_};
  }

  /// The problem as the planner gets it. With no stream, its copies are placeholders.
  [[nodiscard]] std::pair<Problem, PlanConstraints> to_plan(const Stream* stream,
                                                            const Tensor& out) const {
    return at_precision(stream, oriented(target_, problem_for(stream, out)));
  }

  [[nodiscard]] std::pair<Problem, PlanConstraints> at_precision(const Stream* stream,
                                                                 Problem problem) const {
    if (precision_ != ops::Precision::Tf32x3 ||
        !suits_three_products(target_, problem.a.dtype(), problem.extents())) {
      return {problem, plain_constraints()};
    }
    problem.a = in_three_parts(stream, problem.a, Side::Left);
    problem.b = in_three_parts(stream, problem.b, Side::Right);
    return {problem, {.tf32 = true, .lanes = lanes_}};
  }

  const Target& target_;
  const Tensor& a_;
  const Tensor& b_;
  ops::Precision precision_;
  std::optional<int> lanes_;
  EpilogueSpec spec_;
};

const ops::TypedOperation<ops::MatmulOptions>& matmul_operation() {
  static const auto& operation = *new auto(product_operation<MatmulCall, ops::MatmulOptions>(
      {.name = "matmul",
       .summary = "the matrix product, with a bias and an activation",
       .options = {{"addend", &ops::MatmulOptions::addend, "What is added before the activation"}},
       .strategies = {"wgmma", "wgmma,m=128,n=128,cluster=2", "tma_mma", "tma_fma", "mma",
                      "mma,m=64,n=128,stages=2", "fma", "fma,splits=4", "thin", "panels", "dots"}},
      product_tuner("matmul", matmul_candidates())));
  return operation;
}

} // namespace
} // namespace detail::matmul

std::vector<ops::Operation> detail::matmul_operations() { return {matmul::matmul_operation()}; }

Tensor ops::matmul(const Stream& stream, const Tensor& a, const Tensor& b,
                   const MatmulOptions& options) {
  return detail::matmul::matmul_operation()(stream, std::array{a, b}, options, {options.strategy})
      .front();
}

void ops::matmul(const Stream& stream, const Tensor& a, const Tensor& b, const Tensor& out,
                 const MatmulOptions& options) {
  detail::matmul::matmul_operation().into(stream, std::array{a, b}, {&out, 1}, options,
                                          {options.strategy});
}

} // namespace kiln
