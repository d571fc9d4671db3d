// Checks a FusedArgs, arranges its tensors, and makes the arguments of its hooks.
#include "kernels/src/common/library.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/map/broadcast_layout.hpp"
#include "kernels/src/reduce/engine.hpp"
#include "kernels/src/reduce/fused_hooks.hpp"
#include "kernels/src/reduce/general.hpp"
#include "kernels/src/reduce/steps.hpp"
#include "kernels/src/reduce/survey.hpp"

#include <kiln/kernels/fused_args.hpp>
#include <kiln/runtime/layout.hpp>

#include <numeric>

namespace kiln {
namespace detail {
namespace {

/// Appends the tensors among `operands`, as views of `shape`.
void add_broadcast(std::vector<Tensor>& tensors, std::span<const TensorOrScalar> operands,
                   const Dims& shape) {
  for (const TensorOrScalar& operand : operands) {
    if (const auto* tensor = std::get_if<Tensor>(&operand)) {
      tensors.push_back(tensor->broadcast_to(shape));
    }
  }
}

/// The first with the most bytes of its own, whose order of memory matters most.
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

struct FusedArguments {
  const Reduction* reduction = nullptr;
  const FusedArgs* args = nullptr;
  const ReduceOptions* options = nullptr;
};
using FusedCall = ops::Call<FusedArguments>;

class FusedReduction final : public PreparedReduction {
public:
  /// With no output, it serves only `infer`.
  explicit FusedReduction(const FusedCall& info)
      : target_(info.target), reduction_(*info.options.reduction), args_(*info.options.args),
        options_(*info.options.options), name_(info.operation),
        shape_(broadcast_shape(name_, args_.inputs)), read_(keyed_read(1)),
        call_{reduction_, operands_, problem_, options_.accumulate,
              options_.checked && !ReductionAccess::op(reduction_)} {
    add_broadcast(inputs_, args_.inputs, shape_);
    if (args_.write ? options_.accumulate : !args_.extras.empty()) {
      throw_error(
          ErrorKind::InvalidArgument,
          "a fused {} takes extras only with a write, and then cannot accumulate; pass the output "
          "as an extra instead",
          name_);
    }
    if (!info.outputs.empty()) {
      prepare(info.output());
    }
  }

  static Tensor infer(const FusedCall& info) { return FusedReduction(info).result(); }

  [[nodiscard]] const ReduceCall& call() const override { return call_; }

  void launch_general(const Stream& stream, Forms forms) const override {
    launch_general_fused(stream, call_, arranged_,
                         {args_.inputs, read_, args_.extras, keyed_write(1)}, forms);
  }

private:
  [[nodiscard]] Tensor result() const {
    const std::optional<KeyedFunction> write = keyed_write(1);
    const StorageType dtype = write ? write->result_dtypes().front() : natural();
    return infer_reduced(name_, shape_, dtype, options_);
  }

  void prepare(const Tensor& out) {
    arranged_ = arrange(out);
    const Dims& shape = arranged_.inputs.front().shape();
    const Tensor& target = arranged_.outputs.front();
    const BroadcastLayout from(with_views(args_.inputs, arranged_.inputs), {}, shape);
    const BroadcastLayout to(with_views(args_.extras, std::span(arranged_.outputs).subspan(1)),
                             {&target, 1}, target.shape());

    const int best = from.best_vector();
    const bool has_edges = !arranged_.ends_with_kept_axis() && arranged_.axes.reduced.size() == 1 &&
                           shape[-1] % best != 0 && shape[-1] >= least_vectors_between_edges * best;
    const VectorSizes lanes =
        has_edges
            ? VectorSizes{1, 1}
            : choose_vectors(arranged_,
                             {dividing(best, shape), dividing(to.best_vector(), target.shape())},
                             ReductionAccess::traits(reduction_).fields);

    const KeyedFunction read = lanes.input == 1 ? read_ : keyed_read(lanes.input);
    const std::optional<KeyedFunction> write = keyed_write(lanes.output);
    const StorageType handed = write ? handed_dtype(natural()) : out.dtype();
    const auto& input = input_.emplace(arranged_.inputs.front(),
                                       ArgumentFor<FusedLoad>{from.reader(lanes.input), read});
    const auto& output = output_.emplace(
        ArgumentFor<FusedStore>{to.sinks(lanes.output), to.reader(lanes.output), write, handed},
        arranged_.axes.kept);
    problem_ = {.dtype = {element_dtype(), lanes.input, handed, lanes.output},
                .input = {shape, row_major_strides(shape)},
                .output = {target.shape(), row_major_strides(target.shape())},
                .axes = arranged_.axes,
                .fingerprint = {read.fingerprint()[0] ^ (write ? write->fingerprint()[1] : 0), 0}};
    if (has_edges) {
      wide_.emplace(arranged_.inputs.front(),
                    ArgumentFor<FusedLoad>{from.reader(best), keyed_read(best)});
      problem_.wide = {.lanes = best, .start = 0};
    }
    survey_steps(target_, reduction_, problem_);

    static const auto& hooks = *new FusedHooks;
    operands_ = operands_of(hooks, input, output, wide_ ? &*wide_ : nullptr);
    check_call(call_);
  }

  /// The most of these lanes that make whole rows.
  static int dividing(int lanes, const Dims& shape) {
    return shape.empty() ? 1 : static_cast<int>(std::gcd(lanes, shape[-1]));
  }

  [[nodiscard]] KeyedFunction keyed_read(int lanes) const {
    return detail::keyed_read(name_, args_, lanes, target_);
  }

  [[nodiscard]] std::optional<KeyedFunction> keyed_write(int lanes) const {
    std::optional<KeyedFunction> write =
        detail::keyed_write(name_, args_, natural(), lanes, target_);
    if (write && write->result_dtypes().size() != 1) {
      throw_error(ErrorKind::InvalidArgument, "the write of a fused {} gives {} results; give one",
                  name_, write->result_dtypes().size());
    }
    return write;
  }

  [[nodiscard]] StorageType element_dtype() const { return read_.result_dtypes().front(); }
  [[nodiscard]] StorageType natural() const {
    return natural_dtype(target_, reduction_, element_dtype());
  }

  /// The outputs are `out`, and then the extras' tensors.
  [[nodiscard]] Arrangement arrange(const Tensor& out) const {
    const ReduceAxes axes =
        match_axes(name_, shape_, out.shape(), reduced_axes(name_, shape_, options_.axes));
    check_out_dtype(options_, out.dtype());
    ops::check_overlap(name_, inputs_, {&out, 1}, ops::InPlace::Refused);
    check_extras(name_, args_, {&out, 1});
    std::vector<Tensor> outputs{out};
    add_broadcast(outputs, args_.extras, out.shape());
    return arrange_axes(inputs_, heaviest(inputs_), outputs, axes,
                        ReductionAccess::positions(reduction_));
  }

  const Target& target_;
  const Reduction& reduction_;
  const FusedArgs& args_;
  const ReduceOptions& options_;
  std::string_view name_;
  Dims shape_;
  /// On scalars.
  KeyedFunction read_;
  /// The tensors among the inputs, as views of the shape.
  std::vector<Tensor> inputs_;
  Arrangement arranged_{};
  std::optional<ArgumentFor<FusedInput>> input_;
  std::optional<ArgumentFor<FusedInput>> wide_;
  std::optional<ArgumentFor<FusedOutput>> output_;
  ReduceProblem problem_{};
  ReduceOperands operands_;
  ReduceCall call_;
};

const ops::TypedOperation<FusedArguments>& fused_reduction(const Reduction& reduction) {
  static const auto& operations = *new auto(define_reductions<FusedReduction, FusedArguments>(0));
  return operations[ReductionAccess::row(reduction)];
}

} // namespace
} // namespace detail

Tensor ops::reduce(const Stream& stream, const Reduction& reduction, const FusedArgs& args,
                   const ReduceOptions& options) {
  return detail::fused_reduction(reduction)(stream, {}, {&reduction, &args, &options},
                                            {options.strategy.text()})
      .front();
}

void ops::reduce(const Stream& stream, const Reduction& reduction, const FusedArgs& args,
                 const Tensor& out, const ReduceOptions& options) {
  detail::fused_reduction(reduction).into(stream, {}, {&out, 1}, {&reduction, &args, &options},
                                          {options.strategy.text()});
}

} // namespace kiln
