// The running sum as an operation.
#include "kernels/src/common/library.hpp"
#include "kernels/src/common/precision.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/rows/fused_rows.hpp"
#include "kernels/src/scan/scan_kernel.hpp"

#include <kiln/kernels/cumsum.hpp>
#include <kiln/runtime/layout.hpp>

namespace kiln {
namespace detail::scan {
namespace {

using CumsumCall = ops::Call<ops::CumsumOptions>;

/// Nothing if all the elements are one row.
std::optional<int> axis_of(const CumsumCall& call) {
  if (!call.options.axis) {
    return std::nullopt;
  }
  const int axis = rows::checked_axis("cumsum", call.operands[0], *call.options.axis);
  return call.operands[0].rank() == 0 ? std::nullopt : std::optional(axis);
}

Dims shape_of_sums(const CumsumCall& call) {
  return axis_of(call) ? call.operands[0].shape() : Dims{call.operands[0].size()};
}

/// The output, in the input's shape.
Tensor sums_of(const CumsumCall& call) {
  const Tensor& out = call.output();
  if (axis_of(call)) {
    return out;
  }
  Dims strides;
  for (const std::int64_t stride : row_major_strides(call.operands[0].shape())) {
    strides.push_back(stride * out.strides()[0]);
  }
  return out.view(call.operands[0].shape(), strides);
}

rows::RowProblem problem_of(const CumsumCall& call) {
  const Tensor y = sums_of(call);
  return {call.operands[0], {y.dtype(), y.strides(), y.address()}, axis_of(call), call.vector_size};
}

void check_cumsum(const CumsumCall& call) {
  if (call.output().shape() != shape_of_sums(call)) {
    throw_error(
        ErrorKind::InvalidArgument, "cumsum of {} cannot be written to {}; give the shape {}",
        describe(call.operands[0]), describe(call.output()), to_string(shape_of_sums(call)));
  }
  ops::check_overlap("cumsum", call.operands, std::array{sums_of(call)}, ops::InPlace::Allowed);
}

void launch_general(const Stream& stream, const CumsumCall& call, Forms forms,
                    const rows::FusedRows* fused = nullptr) {
  rows::for_general_rows(stream, problem_of(call), sums_of(call), forms, rows::FlatRows::Possible,
                         [&](const rows::GeneralRows& general) {
                           launch_scan(stream, plan_scan(call.target, general), general.problem.x,
                                       general.y, fused);
                         });
}

void plan_cumsum(const Stream& stream, const CumsumCall& call, const rows::FusedRows* fused) {
  if (call.strategy == ops::general) {
    return launch_general(stream, call, Forms::Fitting, fused);
  }
  launch_scan(stream, plan_scan(call.target, problem_of(call), call.strategy), call.operands[0],
              sums_of(call), fused);
}

void cumsum_menu(const Stream& stream, const CumsumCall& call) {
  if (call.strategy == ops::general) {
    return launch_general(stream, call, Forms::All);
  }
  rows::for_menu_rows(stream, problem_of(call), sums_of(call),
                      [&](const rows::RowProblem& rows, const Tensor& y) {
                        launch_scan(stream, plan_scan(call.target, rows, heuristic), rows.x, y);
                      });
}

const ops::Definition<ops::CumsumOptions>& cumsum_definition() {
  static const auto& definition = *new ops::Definition<ops::CumsumOptions>({
      .name = "cumsum",
      .summary = "the running sums along an axis, or of all the elements",
      .options = {{"axis", &ops::CumsumOptions::axis, "The axis to work along"}},
      .strategies = {"serial", "serial,units=4,vectors=2", "tree",
                     "tree,units=32,vectors=1,stages=2"},
      .infer =
          [](const CumsumCall& call) {
            const StorageType dtype = summed_dtype(call.operands[0].dtype());
            return std::vector{Tensor::placeholder(dtype, shape_of_sums(call))};
          },
      .plan = [](const Stream& stream,
                 const CumsumCall& call) { plan_cumsum(stream, call, nullptr); },
      .check = check_cumsum,
      .menu = cumsum_menu,
      .tuning =
          [tuner = library_tuner("scan", "cumsum", scan_candidates())](const CumsumCall& call) {
            return ops::TuningProblem{tuner, tuning_key(problem_of(call))};
          },
      .describe =
          [](const CumsumCall& call) {
            return describe_plan(plan_scan(call.target, problem_of(call), call.strategy));
          },
  });
  return definition;
}

const ops::TypedOperation<ops::CumsumOptions>& cumsum_operation() {
  static const auto& operation = *new ops::TypedOperation(cumsum_definition());
  return operation;
}

const ops::TypedOperation<rows::WithFusion<ops::CumsumOptions>>& fused_cumsum() {
  static const auto& operation = *new auto(rows::fused_form(cumsum_definition(), plan_cumsum));
  return operation;
}

} // namespace
} // namespace detail::scan

std::vector<ops::Operation> detail::scan_operations() { return {scan::cumsum_operation()}; }

Tensor ops::cumsum(const Stream& stream, const Tensor& x, const CumsumOptions& options) {
  return detail::scan::cumsum_operation()(stream, {&x, 1}, options, {options.strategy}).front();
}

void ops::cumsum(const Stream& stream, const Tensor& x, const Tensor& out,
                 const CumsumOptions& options) {
  detail::scan::cumsum_operation().into(stream, {&x, 1}, {&out, 1}, options, {options.strategy});
}

std::vector<Tensor> ops::cumsum(const Stream& stream, const FusedArgs& args,
                                const CumsumOptions& options) {
  return detail::scan::fused_cumsum()(stream, {}, {&args, {options.axis}}, {options.strategy});
}

void ops::cumsum(const Stream& stream, const FusedArgs& args, const ListOf<Tensor>& outputs,
                 const CumsumOptions& options) {
  detail::scan::fused_cumsum().into(stream, {}, outputs.elements(), {&args, {options.axis}},
                                    {options.strategy});
}

} // namespace kiln
