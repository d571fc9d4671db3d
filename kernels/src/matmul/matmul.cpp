// The matmul as an operation.
#include "kernels/src/matmul/launch.hpp"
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
        constraints_(constraints_of("matmul", call)),
        spec_(matmul_epilogue(call.target, a_, b_, call.options, given_dtype(call))) {}

  [[nodiscard]] Tensor result() const { return Tensor::placeholder(spec_.out_dtype, spec_.shape); }

  void check(const Tensor& out) const { spec_.check_output(out, a_, b_); }

  [[nodiscard]] const EpilogueSpec& spec() const { return spec_; }

  [[nodiscard]] Problem problem(const Stream* stream, const Tensor& out,
                                std::string_view strategy) const {
    return at_precision(stream, oriented(target_, given_problem(stream, out)), strategy);
  }

  void launch_general(const Stream& stream, const Tensor& out) const {
    const Problem padded = given_problem(&stream, out).padded();
    launch_plan(stream, general_plan(target_, padded.a.dtype(), constraints_), padded, spec_);
  }

  void launch_menu(const Stream& stream, const Tensor& out) const {
    const Problem plain = oriented(target_, given_problem(nullptr, out));
    matmul::launch_menu(stream, plain, spec_);
    if (constraints_.precision == ops::Precision::Tf32x3) {
      const Extents extents = plain.extents();
      const Problem split = at_precision(
          &stream, resized(stream, plain, least_split_uses, extents.n, extents.k), heuristic);
      launch_plan(stream, plan_for(target_, split, heuristic), split, spec_);
      matmul::launch_menu(stream, split, spec_);
    }
  }

  [[nodiscard]] TuningKey key(const Tensor& out) const {
    const Problem problem = this->problem(nullptr, out, heuristic);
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
                                  layout_of(problem.out), problem.constraints.in_key(),
                                  is_fused ? " fused" : "")};
  }

private:
  [[nodiscard]] Problem given_problem(const Stream* stream, const Tensor& out) const {
    return {spec_.multiplied(stream, a_),
            spec_.multiplied(stream, b_),
            {out, spec_.operands, spec_.dtype},
            constraints_};
  }

  [[nodiscard]] Problem at_precision(const Stream* stream, Problem problem,
                                     std::string_view strategy) const {
    if (takes_three_products(target_, problem.a.dtype(), problem.extents(), constraints_,
                             strategy)) {
      problem.a = in_three_parts(stream, problem.a, Side::Left);
      problem.b = in_three_parts(stream, problem.b, Side::Right);
      problem.constraints.precision = ops::Precision::Tf32;
    }
    return problem;
  }

  const Target& target_;
  const Tensor& a_;
  const Tensor& b_;
  PlanConstraints constraints_;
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
