// The running sum as users and the registry call it.
#include "ir/src/fail.hpp"
#include "kernels/src/operations.hpp"
#include "kernels/src/precision.hpp"
#include "kernels/src/scan/scan_kernel.hpp"
#include "kernels/src/strategy.hpp"
#include "runtime/src/memory/layout.hpp"
#include "runtime/src/support/range.hpp"

#include <kiln/kernels/cumsum.hpp>

namespace kiln {
namespace detail::scan {
namespace {

/// One call, whose axis has been checked.
class CumsumCall {
public:
  CumsumCall(const Tensor& x, std::optional<std::int64_t> axis, std::string_view strategy,
             std::optional<int> lanes = {})
      : x_(x), strategy_(strategy), lanes_(lanes) {
    if (axis) {
      const int checked = rows::checked_axis("cumsum", x, *axis);
      axis_ = x.rank() == 0 ? std::nullopt : std::optional(checked);
    }
  }

  CumsumCall(Operands operands, const ops::Choices& choices)
      : CumsumCall(operands[0],
                   choices.axes ? std::optional(rows::only_axis("cumsum", *choices.axes))
                                : std::nullopt,
                   choices.strategy, choices.vector_size) {}

  [[nodiscard]] std::string plan(const Device& device) const {
    const rows::RowProblem problem{
        x_, {result_dtype(), row_major_strides(x_.shape())}, axis_, lanes_};
    return describe_strategy(tuner(), strategy_, device, tuning_key(problem),
                             [&](std::string_view strategy) {
                               return describe_plan(plan_scan(device.target(), problem, strategy));
                             });
  }

  [[nodiscard]] Tensor run(const Stream& stream) const {
    Tensor out = stream.empty(result_dtype(), result_shape());
    run(stream, out);
    return out;
  }

  void run(const Stream& stream, const Tensor& out) const {
    if (out.shape() != result_shape()) {
      fail(ErrorKind::InvalidArgument, "cumsum of {} cannot be written to {}; give the shape {}",
           describe(x_), describe(out), to_string(result_shape()));
    }
    const Tensor y = shaped_like_input(out);
    rows::check_overlap("cumsum", x_, y);
    const Range range("cumsum");
    run_strategy(
        tuner(), strategy_, stream, tuning_key(problem_of(y)), {&y, 1},
        [&](const Stream& on, std::string_view strategy, Operands outputs) {
          launch_scan(on, plan_scan(on.device().target(), problem_of(outputs[0]), strategy), x_,
                      outputs[0]);
        },
        [&](Forms forms) { launch_general(stream, y, forms); });
  }

private:
  void launch_general(const Stream& stream, const Tensor& y, Forms forms) const {
    rows::for_general_rows(stream, problem_of(y), y, forms, rows::FlatRows::Possible,
                           [&](const rows::GeneralRows& general) {
                             launch_scan(stream, plan_scan(stream.device().target(), general),
                                         general.problem.x, general.y);
                           });
  }

  static const Autotuner& tuner() {
    static const auto& instance =
        *new Autotuner(library_tuner("scan", "cumsum", scan_candidates()));
    return instance;
  }

  [[nodiscard]] StorageType result_dtype() const { return summed_dtype(x_.dtype()); }

  [[nodiscard]] Dims result_shape() const { return axis_ ? x_.shape() : Dims{x_.size()}; }

  [[nodiscard]] Tensor shaped_like_input(const Tensor& out) const {
    if (axis_) {
      return out;
    }
    Dims strides;
    for (const std::int64_t stride : row_major_strides(x_.shape())) {
      strides.push_back(stride * out.strides()[0]);
    }
    return out.view(x_.shape(), strides);
  }

  [[nodiscard]] rows::RowProblem problem_of(const Tensor& y) const {
    return {x_, {y.dtype(), y.strides(), y.address()}, axis_, lanes_};
  }

  const Tensor& x_;
  std::string_view strategy_;
  std::optional<int> lanes_;
  std::optional<int> axis_;
};

} // namespace
} // namespace detail::scan

std::vector<detail::OperationEntry> detail::scan_operations() {
  using scan::CumsumCall;
  return {
      {.name = "cumsum",
       .summary = "the running sums along an axis, or of all the elements",
       .options = {ops::Option::Axes},
       .strategies = {"autotune", "heuristic", "general", "serial", "serial,units=4,vectors=2",
                      "tree", "tree,units=32,vectors=1,stages=2"},
       .plan =
           [](const Device& device, Operands operands, const ops::Choices& choices) {
             return CumsumCall(operands, choices).plan(device);
           },
       .run =
           [](const Stream& stream, Operands operands, const ops::Choices& choices) {
             return std::vector{CumsumCall(operands, choices).run(stream)};
           },
       .run_into =
           [](const Stream& stream, Operands operands, const Tensor& out,
              const ops::Choices& choices) { CumsumCall(operands, choices).run(stream, out); }}};
}

Tensor ops::cumsum(const Stream& stream, const Tensor& x, const CumsumOptions& options) {
  return detail::scan::CumsumCall(x, options.axis, options.strategy).run(stream);
}

void ops::cumsum(const Stream& stream, const Tensor& x, const Tensor& out,
                 const CumsumOptions& options) {
  detail::scan::CumsumCall(x, options.axis, options.strategy).run(stream, out);
}

} // namespace kiln
