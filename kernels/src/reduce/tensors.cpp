// Needs no probe for the hooks, since TensorArgs gives what the tensors themselves say.
#include "kernels/src/reduce/tensors.hpp"

#include "kernels/src/common/menu.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/reduce/engine.hpp"
#include "kernels/src/reduce/general.hpp"
#include "kernels/src/reduce/steps.hpp"
#include "kernels/src/reduce/survey.hpp"

#include <kiln/kernels/tensor_args.hpp>
#include <kiln/runtime/layout.hpp>

namespace kiln::detail {
namespace {

Reduction reduction_of(const TensorReduceCall& info) {
  const std::span<const ReductionTraits> table = reduction_table();
  const auto row = std::ranges::find(table, info.operation, &ReductionTraits::name) - table.begin();
  return info.options.steps != nullptr ? *info.options.steps : static_cast<ReduceOp>(row);
}

ReduceOptions options_of(const TensorReduceOptions& options) {
  return {.axes = options.axes,
          .keepdims = options.keepdims,
          .out_dtype = options.out_dtype,
          .accumulate = options.accumulate};
}

Arrangement checked_arrangement(const Reduction& reduction, const TensorReduceCall& info) {
  const Dims& shape = info.operands[0].shape();
  const ReduceAxes axes = match_axes(info.operation, shape, info.output().shape(),
                                     reduced_axes(info.operation, shape, info.options.axes));
  check_out_dtype(options_of(info.options), info.output().dtype());
  ops::check_overlap(info.operation, info.operands, info.outputs, ops::InPlace::Refused);
  return arrange_axes(info.operands, 0, info.outputs, axes, ReductionAccess::positions(reduction));
}

bool has_like_rows(const Tensor& x, int lanes) {
  return std::all_of(x.strides().begin(), x.strides().end() - 1,
                     [&](std::int64_t stride) { return stride % lanes == 0; });
}

/// A lone row always has edges, so that its length and its alignment choose no variant.
bool wants_edges(const Arrangement& arranged, int lanes, std::int64_t least_vectors) {
  const Tensor& x = arranged.inputs.front();
  if (arranged.ends_with_kept_axis() || x.strides()[-1] != 1 || lanes < 2 || lanes > max_lanes ||
      !std::has_single_bit(static_cast<unsigned>(lanes))) {
    return false;
  }
  const bool is_forward = reach_of(x).begin == 0;
  return x.rank() == 1 ||
         (!allows_vector(x, lanes) && x.shape()[-1] >= least_vectors * lanes && is_forward &&
          (arranged.axes.reduced.size() == 1 || has_like_rows(x, lanes)));
}

} // namespace

std::pair<Tensor, WideView> view_in_vectors(const Tensor& x, int lanes) {
  const auto element = static_cast<std::int64_t>(size_of(x.dtype()));
  const std::size_t alignment = alignment_of(x.dtype(), lanes);
  const std::int64_t start = static_cast<std::int64_t>((0 - x.address()) % alignment) / element;
  const std::int64_t vectors = std::max<std::int64_t>(reach_of(x).end - start, 0) / lanes;
  return {x.view({vectors * lanes}, {1}, vectors == 0 ? 0 : start).vectorized(lanes),
          {.lanes = lanes, .start = start}};
}

Tensor TensorReduction::infer(const TensorReduceCall& info) {
  const Tensor& x = info.operands[0];
  return infer_reduced(info.operation, x.shape(),
                       natural_dtype(info.target, reduction_of(info), x.dtype()),
                       options_of(info.options));
}

TensorReduction::TensorReduction(const TensorReduceCall& info)
    : reduction_(reduction_of(info)), arranged_(checked_arrangement(reduction_, info)),
      call_{reduction_, operands_, problem_, info.options.accumulate,
            info.options.checked && info.options.steps != nullptr} {
  static const auto& args = *new TensorArgs;
  choose_views(info.vector_size);
  const Tensor& from = arranged_.inputs.front();
  const Tensor& to = arranged_.outputs.front();
  problem_.dtype = {from.dtype(), from.vector_size(), to.dtype(), to.vector_size()};
  problem_.input = {from.shape(), from.strides()};
  problem_.output = {to.shape(), to.strides()};
  problem_.axes = arranged_.axes;
  survey_steps(info.target, reduction_, problem_);
  operands_ = operands_of(args, from, to, wide_ ? &*wide_ : nullptr);
  check_call(call_);
}

void TensorReduction::choose_views(std::optional<int> vector_size) {
  Tensor& x = arranged_.inputs.front();
  Tensor& out = arranged_.outputs.front();
  const auto element = static_cast<std::int64_t>(size_of(x.dtype()));
  const int lanes = vector_size.value_or(static_cast<int>(widest_access / element));
  if (!wants_edges(arranged_, lanes, vector_size ? 0 : least_vectors_between_edges)) {
    // Rows of one element are rare, and not worth a kernel for each vector size.
    const int widest = x.size() == out.size() ? 1 : widest_vector(x);
    const VectorSizes chosen = choose_vectors(arranged_, {widest, widest_vector(out)},
                                              ReductionAccess::traits(call_.reduction).fields);
    x = x.vectorized(vector_size.value_or(chosen.input));
    out = out.vectorized(vector_size ? 1 : chosen.output);
    return;
  }
  std::tie(wide_, problem_.wide) = view_in_vectors(x, lanes);
}

void TensorReduction::launch_menu(const Stream& stream, const TensorReduceCall& info) {
  const Tensor& x = info.operands[0];
  const Dims reduced = reduced_axes(info.operation, x.shape(), info.options.axes);
  if (!reduced.empty() && reduced[-1] != x.rank() - 1) {
    return;
  }
  TensorReduceOptions options = info.options;
  options.axes = {-1};
  for (const Dims& shape : menu_shapes(reduced.size() < x.rank(), false)) {
    const Tensor from = stream.empty(x.dtype(), shape);
    const Tensor to =
        stream.empty(info.output().dtype(), result_shape(shape, {shape.size() - 1}, Keepdims::No));
    std::any analysis;
    const TensorReduceCall example{
        {info.operation, info.target, {&from, 1}, {&to, 1}, true, heuristic, {}, analysis},
        options};
    TensorReduction(example).launch(stream, example);
  }
}

void TensorReduction::launch_general(const Stream& stream, Forms forms) const {
  launch_general_tensor(stream, call_, arranged_, forms);
}

} // namespace kiln::detail
