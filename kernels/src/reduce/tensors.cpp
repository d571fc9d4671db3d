// Needs no survey of the hooks, since the library's own give what the tensors say.
#include "kernels/src/reduce/tensors.hpp"

#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/map/broadcast_layout.hpp"
#include "kernels/src/reduce/fused_hooks.hpp"
#include "kernels/src/reduce/survey.hpp"

#include <kiln/runtime/layout.hpp>

#include <numeric>

namespace kiln::detail {
namespace {

/// Enough for an axis in the middle of a dense tensor. They cost one division for each unit.
constexpr int general_kept_axes = 2;
/// A fused load divides once for each axis but the first, so two axes have a kernel of their own.
constexpr int few_fused_axes = 2;
/// In a general kernel, a unit loads four steps at once. These make up for smaller or dearer ones.
constexpr int batch_of_scalars = 8;
constexpr int batch_of_many_axes = 2;

/// The call's inputs, as views of one shape.
std::vector<Tensor> broadcast_inputs(const ReductionCall& call) {
  if (call.options.fused == nullptr) {
    return {call.operands[0]};
  }
  const Dims shape = broadcast_shape(call.operation, call.options.fused->inputs);
  return replaced(tensors_among(call.options.fused->inputs),
                  [&](const Tensor& tensor) { return tensor.broadcast_to(shape); });
}

/// The dtype of the elements that are reduced. Throws if a FusedArgs does not suit the call.
StorageType element_dtype(const ReductionCall& call) {
  const FusedArgs* const args = call.options.fused;
  if (args == nullptr) {
    return call.operands[0].dtype();
  }
  if (args->write ? call.options.accumulate : !args->extras.empty()) {
    throw_error(
        ErrorKind::InvalidArgument,
        "a fused {} takes extras only with a write, and then cannot accumulate; pass the output "
        "as an extra instead",
        call.operation);
  }
  return keyed_read(call.operation, *args, 1, call.target).result_dtypes().front();
}

std::optional<KeyedFunction> keyed_reduce_write(std::string_view operation, const FusedArgs* args,
                                                StorageType result, int lanes,
                                                const Target& target) {
  std::optional<KeyedFunction> write =
      args == nullptr ? std::nullopt : keyed_write(operation, *args, result, lanes, target);
  if (write && write->result_dtypes().size() != 1) {
    throw_error(ErrorKind::InvalidArgument, "the write of a fused {} gives {} results; give one",
                operation, write->result_dtypes().size());
  }
  return write;
}

std::size_t heaviest(std::span<const Tensor> views) {
  const auto bytes = [](const Tensor& view) {
    auto count = static_cast<std::int64_t>(size_of(view.dtype()));
    for (int axis = 0; axis < view.rank(); ++axis) {
      count *= view.strides()[axis] == 0 ? 1 : view.shape()[axis];
    }
    return count;
  };
  return std::ranges::max_element(views, {}, bytes) - views.begin();
}

Dims kept_then_reduced(const ReduceAxes& axes) {
  Dims order = axes.kept;
  for (const std::int64_t axis : axes.reduced) {
    order.push_back(axis);
  }
  return order;
}

/// The most of these lanes that make whole rows.
int dividing(int lanes, const Dims& shape) {
  return shape.empty() ? 1 : static_cast<int>(std::gcd(lanes, shape[-1]));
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

/// The whole vectors in the memory of a tensor with no negative stride, and where they start.
std::pair<Tensor, WideView> view_in_vectors(const Tensor& x, int lanes) {
  const auto element = static_cast<std::int64_t>(size_of(x.dtype()));
  const std::size_t alignment = alignment_of(x.dtype(), lanes);
  const std::int64_t start = static_cast<std::int64_t>((0 - x.address()) % alignment) / element;
  const std::int64_t vectors = std::max<std::int64_t>(reach_of(x).end - start, 0) / lanes;
  return {x.view({vectors * lanes}, {1}, vectors == 0 ? 0 : start).vectorized(lanes),
          {.lanes = lanes, .start = start}};
}

/// The operands, with these views in the places of their tensors.
std::vector<TensorOrScalar> with_views(std::span<const TensorOrScalar> operands,
                                       std::span<const Tensor> views) {
  return replaced(operands, [view = views.begin()](const Tensor&) mutable { return *view++; });
}

/// Gives a call its problem, and operands that own their arguments.
template <class Hooks>
ReduceCall with_data(const Target& target, ReduceCall call, ReduceProblem problem,
                     ArgumentFor<typename Hooks::Input> input,
                     ArgumentFor<typename Hooks::Output> output,
                     std::optional<ArgumentFor<typename Hooks::Input>> wide = {}) {
  const auto owned =
      std::make_shared<std::tuple<Hooks, decltype(input), decltype(output), decltype(wide)>>(
          Hooks{}, std::move(input), std::move(output), std::move(wide));
  const auto& [hooks, from, to, in_vectors] = *owned;
  call.operands = operands_of(hooks, from, to, in_vectors ? &*in_vectors : nullptr);
  call.arguments = owned;
  call.problem = problem;
  survey_steps(target, call.reduction, call.problem);
  return call;
}

} // namespace

Tensor ReduceTensors::result(const ReductionCall& call, const Reduction& reduction) {
  const ReduceArguments& options = call.options;
  const StorageType natural = natural_dtype(call.target, reduction, element_dtype(call));
  const auto write = keyed_reduce_write(call.operation, options.fused, natural, 1, call.target);
  const Dims shape = broadcast_inputs(call).front().shape();
  return Tensor::placeholder(
      options.out_dtype.value_or(write ? write->result_dtypes().front() : natural),
      result_shape(shape, reduced_axes(call.operation, shape, options.axes),
                   options.keepdims ? Keepdims::Yes : Keepdims::No));
}

ReduceTensors::ReduceTensors(const ReductionCall& call, ReduceCall bare)
    : name_(call.operation), target_(call.target), vector_size_(call.vector_size),
      bare_(std::move(bare)), args_(call.options.fused), element_(element_dtype(call)),
      natural_(natural_dtype(target_, bare_.reduction, element_)), inputs_(broadcast_inputs(call)),
      heaviest_(heaviest(inputs_)) {
  const Dims& shape = inputs_.front().shape();
  const Tensor& out = call.output();
  const ReduceAxes axes =
      match_axes(name_, shape, out.shape(), reduced_axes(name_, shape, call.options.axes));
  check_out_dtype(call.options, out.dtype());
  ops::check_overlap(name_, inputs_, call.outputs, ops::InPlace::Refused);
  std::vector<Tensor> outputs{out};
  if (args_ != nullptr) {
    check_extras(name_, *args_, call.outputs);
    for (const Tensor& extra : tensors_among(args_->extras)) {
      outputs.push_back(extra.broadcast_to(out.shape()));
    }
  }
  arranged_ =
      arrange_axes(inputs_, heaviest_, outputs, axes, ReductionAccess::positions(bare_.reduction));
}

ReduceCall ReduceTensors::in_best_vectors() const {
  if (args_ != nullptr) {
    return fused();
  }
  const Tensor& x = arranged_.inputs.front();
  const Tensor& out = arranged_.outputs.front();
  const int lanes = vector_size_.value_or(static_cast<int>(widest_access / size_of(x.dtype())));
  if (wants_edges(arranged_, lanes, vector_size_ ? 0 : least_vectors_between_edges)) {
    return plain(x, out, arranged_.axes, lanes);
  }
  // Rows of one element are rare, and not worth a kernel for each vector size.
  const int widest = x.size() == out.size() ? 1 : widest_vector(x);
  const VectorSizes chosen = choose_vectors(arranged_, {widest, widest_vector(out)},
                                            ReductionAccess::traits(bare_.reduction).fields);
  return plain(x.vectorized(vector_size_.value_or(chosen.input)),
               out.vectorized(vector_size_ ? 1 : chosen.output), arranged_.axes, 1);
}

std::vector<ReduceCall> ReduceTensors::in_general_views() const {
  std::vector<ReduceCall> calls;
  const Dims order = kept_then_reduced(arranged_.axes);
  const bool is_across = arranged_.ends_with_kept_axis();
  if (args_ == nullptr && arranged_.axes.reduced.size() == 1 &&
      arranged_.axes.kept.size() <= general_kept_axes) {
    const Tensor x = with_rank(arranged_.inputs.front().permute(order), general_kept_axes + 1);
    const Tensor out = with_rank(arranged_.outputs.front(), general_kept_axes);
    const ReduceAxes axes{.reduced = {2}, .kept = {0, 1}, .written = {0, 1}};
    const int lanes = static_cast<int>(widest_access / size_of(x.dtype()));
    if (!is_across && x.strides()[-1] == 1 && x.shape(-1) >= least_vectors_between_edges * lanes) {
      calls.push_back(plain(x, out, axes, lanes));
    }
    calls.emplace_back(plain(x, out, axes, 1)).view.most_batch = batch_of_scalars;
  }
  const BroadcastLayout from = input_layout(order);
  if (args_ != nullptr && from.shape().size() <= few_fused_axes) {
    calls.push_back(as_rows(from, few_fused_axes));
  }
  calls.emplace_back(as_rows(from, max_rank)).view.most_batch = batch_of_many_axes;
  for (ReduceCall& call : calls) {
    call.view.is_across = is_across;
  }
  return calls;
}

/// With several `wide_lanes`, the input gets a WideView, which serves rows at any alignment.
ReduceCall ReduceTensors::plain(const Tensor& x, const Tensor& out, const ReduceAxes& axes,
                                int wide_lanes) const {
  ReduceProblem problem{.dtype = {x.dtype(), x.vector_size(), out.dtype(), out.vector_size()},
                        .input = {x.shape(), x.strides()},
                        .output = {out.shape(), out.strides()},
                        .axes = axes};
  std::optional<Tensor> wide;
  if (wide_lanes > 1) {
    std::tie(wide, problem.wide) = view_in_vectors(x, wide_lanes);
  }
  return with_data<TensorArgs>(target_, bare_, problem, x, out, wide);
}

ReduceCall ReduceTensors::fused() const {
  const Tensor& x = arranged_.inputs.front();
  const Dims& shape = x.shape();
  const Dims& totals = arranged_.outputs.front().shape();
  const BroadcastLayout from = input_layout({});
  const BroadcastLayout to = output_layout();
  const int best = from.best_vector();
  const bool has_edges = !arranged_.ends_with_kept_axis() && arranged_.axes.reduced.size() == 1 &&
                         shape[-1] % best != 0 && shape[-1] >= least_vectors_between_edges * best;
  const VectorSizes lanes =
      has_edges
          ? VectorSizes{1, 1}
          : choose_vectors(arranged_, {dividing(best, shape), dividing(to.best_vector(), totals)},
                           ReductionAccess::traits(bare_.reduction).fields);
  const KeyedFunction load = read(lanes.input);
  const std::optional<KeyedFunction> store = write(lanes.output);
  ReduceProblem problem{
      .dtype = {element_, lanes.input, stored_dtype(), lanes.output},
      .input = {shape, row_major_strides(shape)},
      .output = {totals, row_major_strides(totals)},
      .axes = arranged_.axes,
      .fingerprint = {load.fingerprint()[0] ^ (store ? store->fingerprint()[1] : 0), 0}};
  std::optional<ArgumentFor<FusedInput>> wide;
  if (has_edges) {
    wide.emplace(x, ArgumentFor<FusedLoad>{from.reader(best), read(best)});
    problem.wide = {.lanes = best, .start = 0};
  }
  return with_data<FusedHooks>(
      target_, bare_, problem, {x, {from.reader(lanes.input), load}},
      {{to.sinks(lanes.output), to.reader(lanes.output), store, stored_dtype()},
       arranged_.axes.kept},
      wide);
}

/// The kernel sees a row for each output, and the hooks find each element on `rank` axes.
ReduceCall ReduceTensors::as_rows(const BroadcastLayout& from, int rank) const {
  const Tensor& out = arranged_.outputs.front();
  const BroadcastLayout to = output_layout().strided(max_rank);
  const Dims shape{out.size(), out.size() == 0 ? 0 : from.size() / out.size()};
  return with_data<FusedHooks>(target_, bare_,
                               {.dtype = {element_, 1, stored_dtype(), 1},
                                .input = {shape, row_major_strides(shape)},
                                .output = {{out.size()}, {1}},
                                .axes = {.reduced = {1}, .kept = {0}, .written = {0}}},
                               {out.view(shape, {0, 0}), {from.strided(rank).reader(1), read(1)}},
                               {{to.sinks(1), to.reader(1), write(1), stored_dtype()}, Dims{0}});
}

BroadcastLayout ReduceTensors::input_layout(const Dims& order) const {
  const Tensor& x = arranged_.inputs.front();
  return {args_ != nullptr ? with_views(args_->inputs, arranged_.inputs)
                           : std::vector<TensorOrScalar>{x},
          {},
          x.shape(),
          order};
}

BroadcastLayout ReduceTensors::output_layout() const {
  const std::span outputs(arranged_.outputs);
  return {args_ != nullptr ? with_views(args_->extras, outputs.subspan(1))
                           : std::vector<TensorOrScalar>{},
          outputs.first(1), outputs.front().shape()};
}

KeyedFunction ReduceTensors::read(int lanes) const {
  return args_ != nullptr ? keyed_read(name_, *args_, lanes, target_)
                          : KeyedFunction(identity_function(), lanes);
}

std::optional<KeyedFunction> ReduceTensors::write(int lanes) const {
  return keyed_reduce_write(name_, args_, natural_, lanes, target_);
}

/// The dtype in which the kernel hands over a result.
StorageType ReduceTensors::stored_dtype() const {
  return args_ != nullptr && args_->write ? handed_dtype(natural_)
                                          : arranged_.outputs.front().dtype();
}

void check_out_dtype(const ReduceArguments& options, StorageType output) {
  if (options.out_dtype.value_or(output) != output) {
    throw_error(ErrorKind::InvalidArgument,
                "out_dtype is {}, but the given output is {}; leave it out",
                name_of(options.out_dtype.value_or(output)), name_of(output));
  }
}

} // namespace kiln::detail
