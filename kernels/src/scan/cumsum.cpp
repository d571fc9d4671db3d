// The running sum as an operation.
#include "kernels/src/common/precision.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/rows/row_operation.hpp"
#include "kernels/src/scan/scan_kernel.hpp"

#include <kiln/runtime/layout.hpp>

namespace kiln {
namespace detail::scan {
namespace {

using rows::RowCall;
using rows::RowProblem;

class Cumsum final : public rows::RowOperation {
public:
  Cumsum()
      : RowOperation({.name = "cumsum",
                      .summary = "the running sums along an axis, or of all the elements",
                      .options = {{"axis", &rows::RowOptions::axis, "The axis to work along"}},
                      .strategies = {"serial", "serial,units=4,vectors=2", "tree",
                                     "tree,units=32,vectors=1,stages=2"}},
                     library_tuner("scan", "cumsum", scan_candidates())) {}

private:
  [[nodiscard]] RowProblem problem_of(const RowCall& call, const Tensor& x,
                                      std::span<const Tensor> /*beside*/) const override {
    const std::optional<int> axis =
        call.options.axis ? rows::checked_axis("cumsum", x, *call.options.axis) : std::nullopt;
    return {.kind = rows::RowKind::Scan,
            .x = x,
            .y = Tensor::placeholder(summed_dtype(x.dtype()), axis ? x.shape() : Dims{x.size()}),
            .axis = axis,
            .lanes = call.vector_size};
  }

  void check_output(const RowCall& /*call*/, const RowProblem& problem,
                    const Tensor& out) const override {
    if (out.shape() != problem.y.shape()) {
      throw_error(ErrorKind::InvalidArgument,
                  "cumsum of {} cannot be written to {}; give the shape {}", describe(problem.x),
                  describe(out), to_string(problem.y.shape()));
    }
  }

  void launch(const Stream& stream, const RowCall& call, const RowProblem& problem) const override {
    launch_scan(stream, plan_scan(call.target, problem, call.strategy), problem);
  }

  [[nodiscard]] std::string describe_plan(const RowCall& call,
                                          const RowProblem& problem) const override {
    return scan::describe_plan(plan_scan(call.target, problem, call.strategy));
  }
};

const Cumsum& running_sum() {
  static const auto& operation = *new Cumsum;
  return operation;
}

} // namespace
} // namespace detail::scan

using detail::scan::running_sum;

std::vector<ops::Operation> detail::scan_operations() { return {running_sum().plain()}; }

Tensor ops::cumsum(const Stream& stream, const Tensor& x, const CumsumOptions& options) {
  return running_sum().plain()(stream, {&x, 1}, {options.axis}, {options.strategy}).front();
}

void ops::cumsum(const Stream& stream, const Tensor& x, const Tensor& out,
                 const CumsumOptions& options) {
  running_sum().plain().into(stream, {&x, 1}, {&out, 1}, {options.axis}, {options.strategy});
}

std::vector<Tensor> ops::cumsum(const Stream& stream, const FusedArgs& args,
                                const CumsumOptions& options) {
  return running_sum().fused()(stream, {}, {.axis = options.axis, .fused = &args},
                               {options.strategy});
}

void ops::cumsum(const Stream& stream, const FusedArgs& args, const ListOf<Tensor>& outputs,
                 const CumsumOptions& options) {
  running_sum().fused().into(stream, {}, outputs.elements(), {.axis = options.axis, .fused = &args},
                             {options.strategy});
}

} // namespace kiln
