// Checks a FusedArgs, arranges its tensors, and makes the arguments of its hooks.
#include "ir/src/fail.hpp"
#include "kernels/src/elementwise/broadcast_layout.hpp"
#include "kernels/src/elementwise/output_checks.hpp"
#include "kernels/src/reduce/engine.hpp"
#include "kernels/src/reduce/fused_hooks.hpp"
#include "kernels/src/reduce/general.hpp"
#include "kernels/src/reduce/steps.hpp"
#include "kernels/src/reduce/survey.hpp"
#include "kernels/src/reduce/tensors.hpp"
#include "runtime/src/memory/layout.hpp"

#include <kiln/kernels/fused_args.hpp>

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

class FusedReduction {
public:
  FusedReduction(const Stream& stream, const Reduction& reduction, const FusedArgs& args,
                 const ReduceOptions& options)
      : stream_(stream), target_(stream.device().target()), reduction_(reduction), args_(args),
        options_(options), name_(ReductionAccess::traits(reduction).name),
        shape_(broadcast_shape(name_, args.inputs)), read_(keyed_read(1)) {
    add_broadcast(inputs_, args.inputs, shape_);
    if (inputs_.empty()) {
      fail(ErrorKind::InvalidArgument, "a fused {} needs a tensor among its inputs", name_);
    }
    if (args.write ? options.accumulate : !args.extras.empty()) {
      fail(ErrorKind::InvalidArgument,
           "a fused {} takes extras only with a write, and then cannot accumulate; pass the output "
           "as an extra instead",
           name_);
    }
  }

  [[nodiscard]] Tensor allocate() const {
    const std::optional<KeyedFunction> write = keyed_write(1);
    const StorageType dtype = write ? write->result_dtypes().front() : natural();
    return allocate_result(stream_, name_, shape_, dtype, options_);
  }

  void run(const Tensor& out) const {
    const Arrangement arranged = arrange(out);
    const Dims& shape = arranged.inputs.front().shape();
    const Tensor& target = arranged.outputs.front();
    const BroadcastLayout from(with_views(args_.inputs, arranged.inputs), {}, shape);
    const BroadcastLayout to(with_views(args_.extras, std::span(arranged.outputs).subspan(1)),
                             {&target, 1}, target.shape());

    const int best = from.best_vector();
    const bool has_edges = !arranged.ends_with_kept_axis() && arranged.axes.reduced.size() == 1 &&
                           shape[-1] % best != 0 && shape[-1] >= least_vectors_between_edges * best;
    const VectorSizes lanes =
        has_edges
            ? VectorSizes{1, 1}
            : choose_vectors(arranged,
                             {dividing(best, shape), dividing(to.best_vector(), target.shape())},
                             ReductionAccess::traits(reduction_).fields);

    const KeyedFunction read = lanes.input == 1 ? read_ : keyed_read(lanes.input);
    const std::optional<KeyedFunction> write = keyed_write(lanes.output);
    const StorageType handed = write ? widened(natural()) : out.dtype();
    const ArgumentFor<FusedInput> input{arranged.inputs.front(), from.reader(lanes.input), read};
    const ArgumentFor<FusedOutput> output{to.sinks(lanes.output).front(), to.reader(lanes.output),
                                          write, handed, arranged.axes.kept};
    ReduceProblem problem{
        .dtype = {element_dtype(), lanes.input, handed, lanes.output},
        .input = {shape, row_major_strides(shape)},
        .output = {target.shape(), row_major_strides(target.shape())},
        .axes = arranged.axes,
        .fingerprint = {read.fingerprint()[0] ^ (write ? write->fingerprint()[1] : 0), 0}};
    std::optional<ArgumentFor<FusedInput>> wide;
    if (has_edges) {
      wide.emplace(arranged.inputs.front(), from.reader(best), keyed_read(best));
      problem.wide = {.lanes = best, .start = 0};
    }
    survey_steps(target_, reduction_, problem);

    static const auto& hooks = *new FusedHooks;
    const ReduceOperands operands = operands_of(hooks, input, output, wide ? &*wide : nullptr);
    const ReduceCall call{reduction_, operands, problem, options_.accumulate,
                          options_.checked && !ReductionAccess::op(reduction_)};
    check_call(call);
    run_reduce(stream_, call, options_.strategy.text(), [&](Forms forms) {
      launch_general_fused(stream_, call, arranged,
                           {args_.inputs, read_, args_.extras, keyed_write(1)}, forms);
    });
  }

private:
  static StorageType widened(StorageType dtype) {
    return kind_of(dtype) == Kind::Float && dtype != f64 ? f32 : dtype;
  }

  /// The most of these lanes that make whole rows.
  static int dividing(int lanes, const Dims& shape) {
    return shape.empty() ? 1 : static_cast<int>(std::gcd(lanes, shape[-1]));
  }

  [[nodiscard]] KeyedFunction keyed(const Elementwise& function,
                                    std::span<const StorageType> dtypes, int lanes,
                                    std::string_view role) const {
    KeyedFunction probed(function, dtypes, lanes, target_);
    if (probed.result_dtypes().size() != 1) {
      fail(ErrorKind::InvalidArgument, "the {} of a fused {} gives {} results; give one", role,
           name_, probed.result_dtypes().size());
    }
    return probed;
  }

  [[nodiscard]] KeyedFunction keyed_read(int lanes) const {
    return keyed(args_.read, dtypes_of(args_.inputs), lanes, "read");
  }

  [[nodiscard]] std::optional<KeyedFunction> keyed_write(int lanes) const {
    if (!args_.write) {
      return std::nullopt;
    }
    std::vector<StorageType> dtypes = dtypes_of(args_.extras);
    dtypes.insert(dtypes.begin(), widened(natural()));
    return keyed(*args_.write, dtypes, lanes, "write");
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
    refuse_overlap(name_, inputs_, {&out, 1});
    std::vector<Tensor> outputs{out};
    try {
      add_broadcast(outputs, args_.extras, out.shape());
    } catch (const Error& error) {
      fail(error.kind(), "the extras of a fused {} must broadcast to its output, but {}", name_,
           error.what());
    }
    check_elementwise_outputs(name_, args_.extras, {&out, 1}, std::array{out.dtype()}, out.shape());
    return arrange_axes(inputs_, heaviest(inputs_), outputs, axes,
                        ReductionAccess::positions(reduction_));
  }

  const Stream& stream_;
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
};

} // namespace
} // namespace detail

Tensor ops::reduce(const Stream& stream, const Reduction& reduction, const FusedArgs& args,
                   const ReduceOptions& options) {
  const detail::FusedReduction fused(stream, reduction, args, options);
  Tensor out = fused.allocate();
  fused.run(out);
  return out;
}

void ops::reduce(const Stream& stream, const Reduction& reduction, const FusedArgs& args,
                 const Tensor& out, const ReduceOptions& options) {
  detail::FusedReduction(stream, reduction, args, options).run(out);
}

} // namespace kiln
