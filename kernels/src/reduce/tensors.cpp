// Needs no probe for the hooks, since TensorArgs gives what the tensors themselves say.
#include "kernels/src/reduce/tensors.hpp"

#include "ir/src/fail.hpp"
#include "kernels/src/reduce/engine.hpp"
#include "kernels/src/reduce/general.hpp"
#include "kernels/src/reduce/steps.hpp"
#include "kernels/src/reduce/survey.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/layout.hpp"

#include <kiln/kernels/tensor_args.hpp>

namespace kiln::detail {
namespace {

Arrangement checked_arrangement(const Reduction& reduction, const Tensor& x, const Tensor& out,
                                const ReduceOptions& options) {
  const std::string_view name = ReductionAccess::traits(reduction).name;
  const ReduceAxes axes =
      match_axes(name, x.shape(), out.shape(), reduced_axes(name, x.shape(), options.axes));
  check_out_dtype(options, out.dtype());
  refuse_overlap(name, {&x, 1}, {&out, 1});
  return arrange_axes({&x, 1}, 0, {&out, 1}, axes, ReductionAccess::positions(reduction));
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
  const bool is_forward = Access::reach(x).begin == 0;
  return x.rank() == 1 ||
         (!allows_vector(x, lanes) && x.shape()[-1] >= least_vectors * lanes && is_forward &&
          (arranged.axes.reduced.size() == 1 || has_like_rows(x, lanes)));
}

} // namespace

Tensor allocate_result(const Stream& stream, std::string_view operation, const Dims& shape,
                       StorageType natural, const ReduceOptions& options) {
  if (options.accumulate) {
    fail(ErrorKind::InvalidArgument, "{} has no output to accumulate into; give it one", operation);
  }
  return stream.empty(options.out_dtype.value_or(natural),
                      result_shape(shape, reduced_axes(operation, shape, options.axes),
                                   options.keepdims ? Keepdims::Yes : Keepdims::No));
}

std::pair<Tensor, WideView> view_in_vectors(const Tensor& x, int lanes) {
  const auto element = static_cast<std::int64_t>(size_of(x.dtype()));
  const std::size_t alignment = alignment_of(x.dtype(), lanes);
  const std::int64_t start = static_cast<std::int64_t>((0 - x.address()) % alignment) / element;
  const std::int64_t vectors = std::max<std::int64_t>(Access::reach(x).end - start, 0) / lanes;
  return {x.view({vectors * lanes}, {1}, vectors == 0 ? 0 : start).vectorized(lanes),
          {.lanes = lanes, .start = start}};
}

TensorReduction::TensorReduction(const Target& target, const Reduction& reduction, const Tensor& x,
                                 const Tensor& out, const ReduceOptions& options,
                                 std::optional<int> vector_size)
    : vector_size_(vector_size), arranged_(checked_arrangement(reduction, x, out, options)),
      call_{reduction, operands_, problem_, options.accumulate,
            options.checked && !ReductionAccess::op(reduction)} {
  static const auto& args = *new TensorArgs;
  choose_views();
  const Tensor& from = arranged_.inputs.front();
  const Tensor& to = arranged_.outputs.front();
  problem_.dtype = {from.dtype(), from.vector_size(), to.dtype(), to.vector_size()};
  problem_.input = {from.shape(), from.strides()};
  problem_.output = {to.shape(), to.strides()};
  problem_.axes = arranged_.axes;
  survey_steps(target, reduction, problem_);
  operands_ = operands_of(args, from, to, wide_ ? &*wide_ : nullptr);
  check_call(call_);
}

void TensorReduction::choose_views() {
  Tensor& x = arranged_.inputs.front();
  Tensor& out = arranged_.outputs.front();
  const auto element = static_cast<std::int64_t>(size_of(x.dtype()));
  const int lanes = vector_size_.value_or(static_cast<int>(widest_access / element));
  if (!wants_edges(arranged_, lanes, vector_size_ ? 0 : least_vectors_between_edges)) {
    const VectorSizes chosen = choose_vectors(arranged_, {widest_vector(x), widest_vector(out)},
                                              ReductionAccess::traits(call_.reduction).fields);
    x = x.vectorized(vector_size_.value_or(chosen.input));
    out = out.vectorized(vector_size_ ? 1 : chosen.output);
    return;
  }
  std::tie(wide_, problem_.wide) = view_in_vectors(x, lanes);
}

void TensorReduction::launch_general(const Stream& stream, Forms forms) const {
  launch_general_tensor(stream, call_, arranged_, forms);
}

void TensorReduction::run(const Stream& stream, std::string_view strategy) const {
  run_reduce(stream, call_, strategy, [&](Forms forms) { launch_general(stream, forms); });
}

} // namespace kiln::detail
