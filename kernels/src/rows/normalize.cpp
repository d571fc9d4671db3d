// The softmaxes and the norms as users and the registry call them.
#include "ir/src/fail.hpp"
#include "kernels/src/operations.hpp"
#include "kernels/src/precision.hpp"
#include "kernels/src/rows/normalize_kernel.hpp"
#include "kernels/src/sharing.hpp"
#include "kernels/src/strategy.hpp"
#include "runtime/src/memory/layout.hpp"
#include "runtime/src/support/range.hpp"

#include <kiln/kernels/normalize.hpp>

#include <array>
#include <cmath>

namespace kiln {
namespace detail::rows {
namespace {

/// What one of the four operations keeps between calls.
struct NormalizeOperation {
  explicit NormalizeOperation(const std::string& given)
      : name(given), tuner(library_tuner("rows", given, normalize_candidates())), kernels(given) {}

  std::string name;
  Autotuner tuner;
  NormalizeKernels kernels;
};

const NormalizeOperation& operation_of(Normalization normalization) {
  // In the order of Normalization.
  static const auto& all =
      *new std::array{NormalizeOperation("softmax"), NormalizeOperation("log_softmax"),
                      NormalizeOperation("layer_norm"), NormalizeOperation("rms_norm")};
  return all.at(static_cast<std::size_t>(normalization));
}

/// One call, whose inputs have been checked.
class NormalizeCall {
public:
  NormalizeCall(const Tensor& x, std::int64_t axis, Recipe recipe, std::string_view strategy,
                std::optional<int> lanes = {})
      : operation_(operation_of(recipe.normalization)), x_(x), recipe_(std::move(recipe)),
        strategy_(strategy), lanes_(lanes), axis_(checked_axis(name(), x, axis)) {
    require_floats(x);
    const std::int64_t length = x.rank() == 0 ? 1 : x.shape()[axis_];
    for (const Tensor& values : beside()) {
      require_floats(values);
      if (values.shape() != Dims{length}) {
        fail(ErrorKind::InvalidArgument, "a weight or bias of {} for {} has the shape [{}], not {}",
             name(), describe(x), length, to_string(values.shape()));
      }
    }
    if (!std::isfinite(recipe_.eps) || recipe_.eps < 0) {
      fail(ErrorKind::InvalidArgument, "the eps of {} must be finite and at least 0, not {}",
           name(), recipe_.eps);
    }
  }

  [[nodiscard]] std::string plan(const Device& device) const {
    const RowProblem problem = problem_for({x_.dtype(), row_major_strides(x_.shape())});
    return describe_strategy(
        operation_.tuner, strategy_, device, tuning_key(problem), [&](std::string_view strategy) {
          return describe_plan(plan_normalize(device.target(), name(), problem, strategy));
        });
  }

  [[nodiscard]] Tensor run(const Stream& stream) const {
    Tensor out = stream.empty_like(x_);
    run(stream, out);
    return out;
  }

  void run(const Stream& stream, const Tensor& out) const {
    check_output(out);
    const auto problem_of = [&](const Tensor& y) {
      return problem_for({y.dtype(), y.strides(), y.address()});
    };
    const Range range(operation_.name);
    run_strategy(
        operation_.tuner, strategy_, stream, tuning_key(problem_of(out)), {&out, 1},
        [&](const Stream& on, std::string_view strategy, Operands outputs) {
          const NormalizePlan plan =
              plan_normalize(on.device().target(), name(), problem_of(outputs[0]), strategy);
          operation_.kernels.launch(on, plan, recipe_, x_, outputs[0]);
        },
        [&](Forms forms) {
          for_general_rows(stream, problem_of(out), out, forms, FlatRows::Never,
                           [&](const GeneralRows& general) { launch(stream, general); });
        });
  }

private:
  void launch(const Stream& stream, const GeneralRows& general) const {
    Recipe recipe = recipe_;
    auto beside = general.problem.beside.begin();
    for (std::optional<Tensor>* values : {&recipe.weight, &recipe.bias}) {
      if (values->has_value()) {
        *values = *beside++;
      }
    }
    const NormalizePlan plan =
        plan_normalize(stream.device().target(), recipe.normalization, general);
    operation_.kernels.launch(stream, plan, recipe, general.problem.x, general.y);
  }

  [[nodiscard]] std::string_view name() const { return operation_.name; }

  [[nodiscard]] std::vector<Tensor> beside() const {
    std::vector<Tensor> tensors;
    for (const std::optional<Tensor>& values : {recipe_.weight, recipe_.bias}) {
      if (values) {
        tensors.push_back(*values);
      }
    }
    return tensors;
  }

  [[nodiscard]] RowProblem problem_for(const Placement& y) const {
    return {.x = x_,
            .y = y,
            .axis = axis_,
            .lanes = lanes_,
            .beside = beside(),
            // A norm's weights would be out of step with the vectors, and its mean would be off.
            .takes_ragged_rows = recipe_.normalization == Normalization::Softmax ||
                                 recipe_.normalization == Normalization::LogSoftmax,
            .needs_f64 = !is_in_range_of_f32(recipe_.eps)};
  }

  void require_floats(const Tensor& tensor) const {
    if (kind_of(tensor.dtype()) != Kind::Float) {
      fail(ErrorKind::InvalidArgument, "{} takes floats, not {}; convert it to f32 first", name(),
           describe(tensor));
    }
  }

  void check_output(const Tensor& out) const {
    if (out.shape() != x_.shape() || kind_of(out.dtype()) != Kind::Float) {
      fail(ErrorKind::InvalidArgument, "{} of {} cannot be written to {}; give floats of its shape",
           name(), describe(x_), describe(out));
    }
    check_overlap(name(), x_, out);
    for (const Tensor& values : beside()) {
      if (may_share_elements(values, out)) {
        fail(ErrorKind::InvalidArgument,
             "the output of {}, {}, overlaps its weight or bias; write to a new tensor", name(),
             describe(out));
      }
    }
  }

  const NormalizeOperation& operation_;
  const Tensor& x_;
  Recipe recipe_;
  std::string_view strategy_;
  std::optional<int> lanes_;
  int axis_;
};

NormalizeCall softmax_call(Normalization normalization, const Tensor& x,
                           const ops::SoftmaxOptions& options) {
  return {x, options.axis, {normalization}, options.strategy};
}

NormalizeCall norm_call(Normalization normalization, const Tensor& x,
                        const std::optional<Tensor>& weight, const std::optional<Tensor>& bias,
                        const ops::NormOptions& options) {
  return {x, -1, {normalization, weight, bias, options.eps}, options.strategy};
}

OperationEntry normalize_entry(Normalization normalization, std::string summary,
                               std::size_t operand_count, ops::Option option) {
  const std::string_view name = operation_of(normalization).name;
  const auto call = [=](Operands operands, const ops::Choices& choices) {
    const auto operand = [&](std::size_t i) {
      return i < operands.size() ? std::optional(operands[i]) : std::nullopt;
    };
    return NormalizeCall(
        operands[0], only_axis(name, choices.axes.value_or(Dims{-1})),
        {normalization, operand(1), operand(2), choices.eps.value_or(ops::NormOptions{}.eps)},
        choices.strategy, choices.vector_size);
  };
  return {
      .name = std::string(name),
      .summary = std::move(summary),
      .operand_count = operand_count,
      .options = {option},
      .strategies = {"autotune", "heuristic", "general", "held", "held,vectors=8", "staged",
                     "reread", "split", "split,units=32,vectors=2,cubes=3"},
      .plan = [=](const Device& device, Operands operands,
                  const ops::Choices& choices) { return call(operands, choices).plan(device); },
      .run =
          [=](const Stream& stream, Operands operands, const ops::Choices& choices) {
            return std::vector{call(operands, choices).run(stream)};
          },
      .run_into = [=](const Stream& stream, Operands operands, const Tensor& out,
                      const ops::Choices& choices) { call(operands, choices).run(stream, out); }};
}

} // namespace
} // namespace detail::rows

std::vector<detail::OperationEntry> detail::normalize_operations() {
  using enum rows::Normalization;
  using enum ops::Option;
  using rows::normalize_entry;
  return {normalize_entry(Softmax, "exp(x) over its sum along an axis", 1, Axes),
          normalize_entry(LogSoftmax, "the logarithm of the softmax", 1, Axes),
          normalize_entry(LayerNorm, "each row at mean 0 and variance 1, times W, plus B", 3, Eps),
          normalize_entry(RmsNorm, "each row over its root mean square, times W", 2, Eps)};
}

namespace ops {

using detail::rows::Normalization;

Tensor softmax(const Stream& stream, const Tensor& x, const SoftmaxOptions& options) {
  return detail::rows::softmax_call(Normalization::Softmax, x, options).run(stream);
}

void softmax(const Stream& stream, const Tensor& x, const Tensor& out,
             const SoftmaxOptions& options) {
  detail::rows::softmax_call(Normalization::Softmax, x, options).run(stream, out);
}

Tensor log_softmax(const Stream& stream, const Tensor& x, const SoftmaxOptions& options) {
  return detail::rows::softmax_call(Normalization::LogSoftmax, x, options).run(stream);
}

void log_softmax(const Stream& stream, const Tensor& x, const Tensor& out,
                 const SoftmaxOptions& options) {
  detail::rows::softmax_call(Normalization::LogSoftmax, x, options).run(stream, out);
}

Tensor layer_norm(const Stream& stream, const Tensor& x, const std::optional<Tensor>& weight,
                  const std::optional<Tensor>& bias, const NormOptions& options) {
  return detail::rows::norm_call(Normalization::LayerNorm, x, weight, bias, options).run(stream);
}

void layer_norm(const Stream& stream, const Tensor& x, const std::optional<Tensor>& weight,
                const std::optional<Tensor>& bias, const Tensor& out, const NormOptions& options) {
  detail::rows::norm_call(Normalization::LayerNorm, x, weight, bias, options).run(stream, out);
}

Tensor rms_norm(const Stream& stream, const Tensor& x, const std::optional<Tensor>& weight,
                const NormOptions& options) {
  return detail::rows::norm_call(Normalization::RmsNorm, x, weight, {}, options).run(stream);
}

void rms_norm(const Stream& stream, const Tensor& x, const std::optional<Tensor>& weight,
              const Tensor& out, const NormOptions& options) {
  detail::rows::norm_call(Normalization::RmsNorm, x, weight, {}, options).run(stream, out);
}

} // namespace ops
} // namespace kiln
