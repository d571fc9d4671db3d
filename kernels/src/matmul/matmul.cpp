// The matmul as users and the registry call it.
#include "kernels/src/matmul/launch.hpp"
#include "kernels/src/operations.hpp"
#include "kernels/src/strategy.hpp"
#include "runtime/src/memory/layout.hpp"
#include "runtime/src/support/range.hpp"

#include <fmt/core.h>

namespace kiln {
namespace detail::matmul {
namespace {

/// One call, whose operands have been checked. It refers to them, and to the options. `given` is
/// the dtype of the output that it will be run with, if it is to allocate none.
class MatmulCall {
public:
  MatmulCall(const Device& device, const Tensor& a, const Tensor& b,
             const ops::MatmulOptions& options, std::optional<StorageType> given = {},
             std::optional<int> lanes = {})
      : a_(a), b_(b), options_(options), wishes_{.tf32 = options.tf32, .lanes = lanes},
        formula_(matmul_formula(device.target(), a, b, options, given)) {}

  [[nodiscard]] std::string plan(const Device& device) const {
    const Stream dry = Device::open("dry", {.bundles = std::vector<std::string>{}}).stream();
    const Problem problem = oriented(problem_for(dry, new_result(dry), Purpose::Plan));
    return describe_strategy(
        tuner(), options_.strategy, device, key_of(problem), [&](std::string_view strategy) {
          return describe_plan(plan_matmul(device.target(), problem, wishes_, strategy));
        });
  }

  [[nodiscard]] Tensor run(const Stream& stream) const {
    Tensor out = new_result(stream);
    run(stream, out);
    return out;
  }

  void run(const Stream& stream, const Tensor& out) const {
    formula_.check_output(out, a_, b_);
    const Problem given = problem_for(stream, out, Purpose::Launch);
    Problem problem = oriented(given);
    const Tensor target = problem.out;
    const Range range("matmul");
    run_strategy(
        tuner(), options_.strategy, stream, key_of(problem), {&target, 1},
        [&](const Stream& on, std::string_view strategy, Operands outputs) {
          problem.out = outputs[0];
          const Plan plan = plan_matmul(on.device().target(), problem, wishes_, strategy);
          if (out.size() > 0) {
            launch_matmul(on, plan, problem, formula_);
          }
        },
        [&](Forms /*only_one*/) {
          if (out.size() > 0) {
            launch_matmul(stream, general_plan(given.a.dtype()), given.padded(), formula_);
          }
        });
  }

private:
  static const Autotuner& tuner() {
    // A smaller tile can win a contest narrowly and be 3% slower in a long run, probably because
    // its extra loads draw power, and so slow the GPU's clock.
    static const auto& instance = *new Autotuner(
        library_tuner("matmul", "matmul", matmul_candidates(), {.least_gain = 0.02}));
    return instance;
  }

  [[nodiscard]] Problem problem_for(const Stream& stream, const Tensor& out,
                                    Purpose purpose) const {
    return {formula_.multiplied(stream, a_, purpose),
            formula_.multiplied(stream, b_, purpose),
            {out, formula_.sides, formula_.dtype}};
  }

  [[nodiscard]] Tensor new_result(const Stream& stream) const {
    return stream.empty(formula_.out_dtype, formula_.shape);
  }

  [[nodiscard]] TuningKey key_of(const Problem& problem) const {
    const auto layout_of = [](const Tensor& tensor) {
      if (allows_tma_load(tensor)) {
        return "rows";
      }
      return allows_tma_load(swapped(tensor)) ? "columns" : "misaligned";
    };
    const Extents extents = problem.extents();
    const bool is_fused = problem.sides.size() > 1 ||
                          formula_.activation != ops::Activation::None || formula_.function;
    return {.dtypes = {problem.a.dtype(), problem.out.dtype()},
            .sizes = {extents.batches, extents.m, extents.n, extents.k},
            .layout = fmt::format("{} {} {}{}{}", layout_of(problem.a), layout_of(problem.b),
                                  layout_of(problem.out), wishes_.tf32 ? " tf32" : "",
                                  is_fused ? " fused" : "")};
  }

  const Tensor& a_;
  const Tensor& b_;
  const ops::MatmulOptions& options_;
  Wishes wishes_;
  Formula formula_;
};

ops::MatmulOptions options_of(const ops::Choices& choices) {
  return {.bias = choices.bias,
          .activation = choices.activation.value_or(ops::Activation::None),
          .out_dtype = choices.out_dtype,
          .tf32 = choices.tf32,
          .strategy = choices.strategy};
}

} // namespace
} // namespace detail::matmul

std::vector<detail::OperationEntry> detail::matmul_operations() {
  using matmul::MatmulCall;
  using matmul::options_of;
  using enum ops::Option;
  return {
      {.name = "matmul",
       .summary = "the matrix product, with a bias and an activation",
       .operand_count = 2,
       .options = {OutDType, Bias, Activation, Tf32},
       .strategies = {"autotune", "heuristic", "general", "wgmma", "wgmma,m=128,n=128,cluster=2",
                      "mma", "mma,m=64,n=128,stages=2", "fma", "fma,splits=4", "thin", "panels"},
       .plan =
           [](const Device& device, Operands given, const ops::Choices& choices) {
             return MatmulCall(device, given[0], given[1], options_of(choices), {},
                               choices.vector_size)
                 .plan(device);
           },
       .run =
           [](const Stream& stream, Operands given, const ops::Choices& choices) {
             return std::vector{MatmulCall(stream.device(), given[0], given[1], options_of(choices),
                                           {}, choices.vector_size)
                                    .run(stream)};
           },
       .run_into =
           [](const Stream& stream, Operands given, const Tensor& out,
              const ops::Choices& choices) {
             MatmulCall(stream.device(), given[0], given[1], options_of(choices), out.dtype(),
                        choices.vector_size)
                 .run(stream, out);
           }}};
}

Tensor ops::matmul(const Stream& stream, const Tensor& a, const Tensor& b,
                   const MatmulOptions& options) {
  return detail::matmul::MatmulCall(stream.device(), a, b, options).run(stream);
}

void ops::matmul(const Stream& stream, const Tensor& a, const Tensor& b, const Tensor& out,
                 const MatmulOptions& options) {
  detail::matmul::MatmulCall(stream.device(), a, b, options, out.dtype()).run(stream, out);
}

} // namespace kiln
