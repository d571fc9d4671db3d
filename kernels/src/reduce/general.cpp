// The usual kernel, with a fixed number of axes. Those that a problem lacks have one element.
#include "kernels/src/reduce/general.hpp"

#include "kernels/src/map/broadcast_layout.hpp"
#include "kernels/src/reduce/engine.hpp"
#include "kernels/src/reduce/fused_hooks.hpp"
#include "kernels/src/reduce/general_teams.hpp"
#include "kernels/src/reduce/survey.hpp"
#include "kernels/src/reduce/tensors.hpp"

#include <kiln/runtime/layout.hpp>

namespace kiln::detail {
namespace {

/// Enough for an axis in the middle of a dense tensor. They cost one division for each unit.
constexpr int general_kept_axes = 2;
/// A fused load divides once for each axis but the first, so two axes have a kernel of their own.
constexpr int few_fused_axes = 2;

/// The steps that a unit loads at once: 64 bytes of vectors, and fewer where each has much code.
constexpr int batch_of_vectors = 4;
constexpr int batch_of_scalars = 8;
constexpr int batch_of_hooks = 4;
constexpr int batch_of_many_axes = 2;

/// Dense tensors of the same dtypes, which fit every form.
Arrangement specimen_of(const Stream& stream, const Arrangement& arranged) {
  constexpr std::int64_t length = 256;
  Arrangement specimen{
      .inputs = {}, .outputs = {}, .axes = {.reduced = {1}, .kept = {0}, .written = {0}}};
  for (const Tensor& input : arranged.inputs) {
    specimen.inputs.push_back(stream.empty(input.dtype(), {2, length}));
  }
  for (const Tensor& output : arranged.outputs) {
    specimen.outputs.push_back(stream.empty(output.dtype(), {2}));
  }
  return specimen;
}

Dims kept_then_reduced(const ReduceAxes& axes) {
  Dims order = axes.kept;
  for (const std::int64_t axis : axes.reduced) {
    order.push_back(axis);
  }
  return order;
}

/// One call's way from a view of its data to the launch.
class GeneralReduction {
public:
  GeneralReduction(const Stream& stream, const ReduceCall& call, const Arrangement& arranged,
                   Forms forms)
      : stream_(stream), call_(call), arranged_(arranged), forms_(forms) {}

  [[nodiscard]] bool has_few_axes() const {
    return arranged_.axes.reduced.size() == 1 && arranged_.axes.kept.size() <= general_kept_axes;
  }

  [[nodiscard]] bool has_long_dense_rows() const {
    const Tensor& x = arranged_.inputs.front();
    return !arranged_.ends_with_kept_axis() && x.strides()[-1] == 1 &&
           x.shape()[-1] >= least_vectors_between_edges * widest_lanes();
  }

  /// Through a WideView, so at any alignment.
  void launch_in_vectors() const { launch_tensor(widest_lanes(), batch_of_vectors); }
  void launch_in_scalars() const { launch_tensor(1, batch_of_scalars); }

  [[nodiscard]] BroadcastLayout input_layout(const FusedParts& parts) const {
    return {with_views(parts.inputs, arranged_.inputs),
            {},
            arranged_.inputs.front().shape(),
            kept_then_reduced(arranged_.axes)};
  }

  /// The engine sees a row for each output, and the hooks find each element on `rank` axes.
  void launch_as_rows(const FusedParts& parts, const BroadcastLayout& from, int rank) const {
    static const auto& hooks = *new FusedHooks;
    const Tensor& out = arranged_.outputs.front();
    const BroadcastLayout to =
        BroadcastLayout(with_views(parts.extras, std::span(arranged_.outputs).subspan(1)),
                        {&out, 1}, out.shape())
            .strided(max_rank);
    const Dims shape{out.size(), out.size() == 0 ? 0 : from.size() / out.size()};
    const Tensor rows = out.view(shape, {0, 0});
    const ArgumentFor<FusedInput> input{rows, {from.strided(rank).reader(1), parts.read}};
    const ArgumentFor<FusedOutput> output{
        {to.sinks(1), to.reader(1), parts.write, call_.problem.dtype.output}, Dims{0}};
    launch({.dtype = {},
            .input = {shape, row_major_strides(shape)},
            .output = {{out.size()}, {1}},
            .axes = {.reduced = {1}, .kept = {0}, .written = {0}}},
           operands_of(hooks, input, output),
           rank == max_rank ? batch_of_many_axes : batch_of_hooks);
  }

private:
  [[nodiscard]] int widest_lanes() const {
    return static_cast<int>(widest_access / size_of(arranged_.inputs.front().dtype()));
  }

  void launch_tensor(int lanes, int batch) const {
    static const auto& args = *new TensorArgs;
    const Tensor x = with_rank(arranged_.inputs.front().permute(kept_then_reduced(arranged_.axes)),
                               general_kept_axes + 1);
    const Tensor out = with_rank(arranged_.outputs.front(), general_kept_axes);
    ReduceProblem problem{.dtype = {},
                          .input = {x.shape(), x.strides()},
                          .output = {out.shape(), out.strides()},
                          .axes = {.reduced = {2}, .kept = {0, 1}, .written = {0, 1}}};
    std::optional<Tensor> wide;
    if (lanes > 1) {
      std::tie(wide, problem.wide) = view_in_vectors(x, lanes);
    }
    launch(problem, operands_of(args, x, out, wide ? &*wide : nullptr), batch);
  }

  void launch(ReduceProblem problem, const ReduceOperands& operands, int batch) const {
    problem.dtype = {call_.problem.dtype.input, 1, call_.problem.dtype.output, 1};
    survey_steps(stream_.device().target(), call_.reduction, problem);
    launch_general_teams(
        stream_, {call_.reduction, operands, problem, call_.accumulates, call_.is_checked},
        {.most_batch = batch, .is_across = arranged_.ends_with_kept_axis(), .forms = forms_});
  }

  const Stream& stream_;
  const ReduceCall& call_;
  const Arrangement& arranged_;
  Forms forms_;
};

} // namespace

std::vector<TensorOrScalar> with_views(std::span<const TensorOrScalar> operands,
                                       std::span<const Tensor> views) {
  std::vector<TensorOrScalar> replaced(operands.begin(), operands.end());
  auto view = views.begin();
  for (TensorOrScalar& operand : replaced) {
    if (std::holds_alternative<Tensor>(operand)) {
      operand = *view++;
    }
  }
  return replaced;
}

void launch_general_hooks(const Stream& stream, const ReduceCall& call, Forms forms) {
  launch_general_teams(
      stream, call,
      {.most_batch = batch_of_hooks, .is_across = call.problem.is_across(), .forms = forms});
}

void launch_general_tensor(const Stream& stream, const ReduceCall& call,
                           const Arrangement& arranged, Forms forms) {
  static const auto& identity = *new Elementwise([](const Number& x) { return x; });
  const auto launch_any_axes = [&](const GeneralReduction& general) {
    const TensorOrScalar input = arranged.inputs.front();
    const KeyedFunction read(identity, 1);
    const FusedParts parts{.inputs = {&input, 1}, .read = read};
    general.launch_as_rows(parts, general.input_layout(parts), max_rank);
  };
  if (forms == Forms::All) {
    const Arrangement specimen = specimen_of(stream, arranged);
    const GeneralReduction general(stream, call, specimen, forms);
    general.launch_in_vectors();
    general.launch_in_scalars();
    return launch_any_axes(general);
  }
  const GeneralReduction general(stream, call, arranged, forms);
  if (!general.has_few_axes()) {
    return launch_any_axes(general);
  }
  general.has_long_dense_rows() ? general.launch_in_vectors() : general.launch_in_scalars();
}

void launch_general_fused(const Stream& stream, const ReduceCall& call, const Arrangement& arranged,
                          const FusedParts& parts, Forms forms) {
  const Arrangement data = forms == Forms::All ? specimen_of(stream, arranged) : arranged;
  const GeneralReduction general(stream, call, data, forms);
  const BroadcastLayout from = general.input_layout(parts);
  const bool has_few_axes = from.shape().size() <= few_fused_axes;
  if (has_few_axes) {
    general.launch_as_rows(parts, from, few_fused_axes);
  }
  if (!has_few_axes || forms == Forms::All) {
    general.launch_as_rows(parts, from, max_rank);
  }
}

} // namespace kiln::detail
