// The softmaxes and the norms as operations.
#include "kernels/src/common/library.hpp"
#include "kernels/src/common/precision.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/rows/fused_rows.hpp"
#include "kernels/src/rows/normalize_kernel.hpp"

#include <kiln/kernels/normalize.hpp>
#include <kiln/runtime/layout.hpp>

#include <llvm/ADT/SmallVector.h>

#include <array>
#include <cmath>

namespace kiln {
namespace detail::rows {
namespace {

/// The operands are x, and then a norm's weight and bias.
struct NormalizeOptions {
  int axis = -1;
  double eps = ops::NormOptions{}.eps;
  /// Whether the second operand is the bias.
  bool skips_weight = false;
};
using NormalizeCall = ops::Call<NormalizeOptions>;

void require_floats(const ops::CallInfo& call, const Tensor& tensor) {
  if (kind_of(tensor.dtype()) != Kind::Float) {
    throw_error(ErrorKind::InvalidArgument, "{} takes floats, not {}; convert it to f32 first",
                call.operation, describe(tensor));
  }
}

std::vector<Tensor> infer_normalized(const NormalizeCall& call) {
  const Tensor& x = call.operands[0];
  const int axis = checked_axis(call.operation, x, call.options.axis);
  require_floats(call, x);
  const std::int64_t length = x.rank() == 0 ? 1 : x.shape()[axis];
  for (const Tensor& values : call.operands.subspan(1)) {
    require_floats(call, values);
    if (values.shape() != Dims{length}) {
      throw_error(ErrorKind::InvalidArgument,
                  "a weight or bias of {} for {} has the shape [{}], not {}", call.operation,
                  describe(x), length, to_string(values.shape()));
    }
  }
  return {Tensor::placeholder(x.dtype(), x.shape())};
}

void check_normalized(const NormalizeCall& call) {
  const Tensor& out = call.output();
  if (out.shape() != infer_normalized(call).front().shape() ||
      kind_of(out.dtype()) != Kind::Float) {
    throw_error(ErrorKind::InvalidArgument,
                "{} of {} cannot be written to {}; give floats of its shape", call.operation,
                describe(call.operands[0]), describe(out));
  }
  ops::check_overlap(call.operation, call.operands.first(1), call.outputs, ops::InPlace::Allowed);
  ops::check_overlap(call.operation, call.operands.subspan(1), call.outputs, ops::InPlace::Refused);
}

/// One of the four operations, with its kernels and its tuner.
class Normalizing {
public:
  Normalizing(Normalization normalization, ops::Definition<NormalizeOptions> definition)
      : normalization_(normalization), kernels_(definition.name),
        tuner_(library_tuner("rows", definition.name, normalize_candidates())),
        operation_(complete(definition)),
        fused_(fused_form(definition, std::bind_front(&Normalizing::launch, this))) {}
  Normalizing(const Normalizing&) = delete;
  Normalizing& operator=(const Normalizing&) = delete;
  ~Normalizing() = default;

  [[nodiscard]] const ops::TypedOperation<NormalizeOptions>& operation() const {
    return operation_;
  }
  [[nodiscard]] const ops::TypedOperation<WithFusion<NormalizeOptions>>& fused() const {
    return fused_;
  }

private:
  const ops::Definition<NormalizeOptions>& complete(ops::Definition<NormalizeOptions>& definition) {
    definition.strategies = {"held",   "held,vectors=8", "staged",
                             "reread", "split",          "split,units=32,vectors=2,cubes=3"};
    definition.infer = infer_normalized;
    definition.check = check_normalized;
    definition.plan = [this](const Stream& stream, const NormalizeCall& call) {
      launch(stream, call, nullptr);
    };
    definition.menu = [this](const Stream& stream, const NormalizeCall& call) {
      if (call.strategy == ops::general) {
        return launch_general(stream, call, Forms::All);
      }
      for_menu_rows(
          stream, problem_of(call), call.output(), [&](const RowProblem& rows, const Tensor& y) {
            kernels_.launch(stream, plan_normalize(call.target, call.operation, rows, heuristic),
                            recipe_of(call, rows.beside), rows.x, y);
          });
    };
    definition.tuning = [this](const NormalizeCall& call) {
      return ops::TuningProblem{tuner_, tuning_key(problem_of(call))};
    };
    definition.describe = [this](const NormalizeCall& call) {
      return describe_plan(plan_of(call));
    };
    return definition;
  }

  [[nodiscard]] bool is_softmax() const {
    return normalization_ == Normalization::Softmax || normalization_ == Normalization::LogSoftmax;
  }

  [[nodiscard]] RowProblem problem_of(const NormalizeCall& call) const {
    const Tensor& y = call.output();
    return {.x = call.operands[0],
            .y = {y.dtype(), y.strides(), y.address()},
            .axis = checked_axis(call.operation, call.operands[0], call.options.axis),
            .lanes = call.vector_size,
            .beside = {call.operands.begin() + 1, call.operands.end()},
            // A norm's weights would be out of step with the vectors, and its mean would be off.
            .takes_ragged_rows = is_softmax(),
            .needs_f64 = !is_in_range_of_f32(call.options.eps),
            .wants_few_kernels = is_softmax()};
  }

  [[nodiscard]] NormalizePlan plan_of(const NormalizeCall& call) const {
    return plan_normalize(call.target, call.operation, problem_of(call), call.strategy);
  }

  [[nodiscard]] Recipe recipe_of(const NormalizeCall& call, std::span<const Tensor> beside) const {
    Recipe recipe{.normalization = normalization_, .eps = is_softmax() ? 0 : call.options.eps};
    if (!beside.empty() && !call.options.skips_weight) {
      recipe.weight = beside.front();
      beside = beside.subspan(1);
    }
    if (!beside.empty()) {
      recipe.bias = beside.front();
    }
    return recipe;
  }

  void launch(const Stream& stream, const NormalizeCall& call, const FusedRows* fused) const {
    if (call.strategy == ops::general) {
      return launch_general(stream, call, Forms::Fitting, fused);
    }
    kernels_.launch(stream, plan_of(call), recipe_of(call, call.operands.subspan(1)),
                    call.operands[0], call.output(), fused);
  }

  void launch_general(const Stream& stream, const NormalizeCall& call, Forms forms,
                      const FusedRows* fused = nullptr) const {
    for_general_rows(stream, problem_of(call), call.output(), forms, FlatRows::Never,
                     [&](const GeneralRows& general) {
                       kernels_.launch(stream, plan_normalize(call.target, normalization_, general),
                                       recipe_of(call, general.problem.beside), general.problem.x,
                                       general.y, fused);
                     });
  }

  Normalization normalization_;
  NormalizeKernels kernels_;
  Autotuner tuner_;
  ops::TypedOperation<NormalizeOptions> operation_;
  ops::TypedOperation<WithFusion<NormalizeOptions>> fused_;
};

const Normalizing& normalizing_of(Normalization normalization) {
  using Option = ops::Option<NormalizeOptions>;
  static const auto& all = *[] {
    const Option axis{"axis", &NormalizeOptions::axis, "The axis to work along (-1)"};
    const Option eps =
        Option{"eps", &NormalizeOptions::eps, "What is added to the variance (1e-5)"}.within(0);
    return new std::array<Normalizing, 4>{
        {{Normalization::Softmax,
          {.name = "softmax", .summary = "exp(x) over its sum along an axis", .options = {axis}}},
         {Normalization::LogSoftmax,
          {.name = "log_softmax", .summary = "the logarithm of the softmax", .options = {axis}}},
         {Normalization::LayerNorm,
          {.name = "layer_norm",
           .summary = "each row at mean 0 and variance 1, times W, plus B",
           .operands = 3,
           .optional_operands = 2,
           .options = {eps}}},
         {Normalization::RmsNorm,
          {.name = "rms_norm",
           .summary = "each row over its root mean square, times W",
           .operands = 2,
           .optional_operands = 1,
           .options = {eps}}}}};
  }();
  return all.at(static_cast<std::size_t>(normalization));
}

const ops::TypedOperation<NormalizeOptions>& normalizing(Normalization normalization) {
  return normalizing_of(normalization).operation();
}

const ops::TypedOperation<WithFusion<NormalizeOptions>>& fused(Normalization normalization) {
  return normalizing_of(normalization).fused();
}

llvm::SmallVector<Tensor, 3> with_weights(const std::optional<Tensor>& x,
                                          const std::optional<Tensor>& weight,
                                          const std::optional<Tensor>& bias) {
  llvm::SmallVector<Tensor, 3> operands;
  for (const std::optional<Tensor>* values : {&x, &weight, &bias}) {
    if (values->has_value()) {
      operands.push_back(**values);
    }
  }
  return operands;
}

} // namespace
} // namespace detail::rows

using detail::rows::fused;
using detail::rows::Normalization;
using detail::rows::normalizing;
using detail::rows::with_weights;

std::vector<ops::Operation> detail::normalize_operations() {
  return {normalizing(Normalization::Softmax), normalizing(Normalization::LogSoftmax),
          normalizing(Normalization::LayerNorm), normalizing(Normalization::RmsNorm)};
}

namespace ops {

Tensor softmax(const Stream& stream, const Tensor& x, const SoftmaxOptions& options) {
  return normalizing(Normalization::Softmax)(stream, {&x, 1}, {options.axis}, {options.strategy})
      .front();
}

void softmax(const Stream& stream, const Tensor& x, const Tensor& out,
             const SoftmaxOptions& options) {
  normalizing(Normalization::Softmax)
      .into(stream, {&x, 1}, {&out, 1}, {options.axis}, {options.strategy});
}

Tensor log_softmax(const Stream& stream, const Tensor& x, const SoftmaxOptions& options) {
  return normalizing(Normalization::LogSoftmax)(stream, {&x, 1}, {options.axis}, {options.strategy})
      .front();
}

void log_softmax(const Stream& stream, const Tensor& x, const Tensor& out,
                 const SoftmaxOptions& options) {
  normalizing(Normalization::LogSoftmax)
      .into(stream, {&x, 1}, {&out, 1}, {options.axis}, {options.strategy});
}

Tensor layer_norm(const Stream& stream, const Tensor& x, const std::optional<Tensor>& weight,
                  const std::optional<Tensor>& bias, const NormOptions& options) {
  return normalizing(Normalization::LayerNorm)(stream, with_weights(x, weight, bias),
                                               {.eps = options.eps, .skips_weight = !weight},
                                               {options.strategy})
      .front();
}

void layer_norm(const Stream& stream, const Tensor& x, const std::optional<Tensor>& weight,
                const std::optional<Tensor>& bias, const Tensor& out, const NormOptions& options) {
  normalizing(Normalization::LayerNorm)
      .into(stream, with_weights(x, weight, bias), {&out, 1},
            {.eps = options.eps, .skips_weight = !weight}, {options.strategy});
}

Tensor rms_norm(const Stream& stream, const Tensor& x, const std::optional<Tensor>& weight,
                const NormOptions& options) {
  return normalizing(Normalization::RmsNorm)(stream, with_weights(x, weight, {}),
                                             {.eps = options.eps}, {options.strategy})
      .front();
}

void rms_norm(const Stream& stream, const Tensor& x, const std::optional<Tensor>& weight,
              const Tensor& out, const NormOptions& options) {
  normalizing(Normalization::RmsNorm)
      .into(stream, with_weights(x, weight, {}), {&out, 1}, {.eps = options.eps},
            {options.strategy});
}

std::vector<Tensor> softmax(const Stream& stream, const FusedArgs& args,
                            const SoftmaxOptions& options) {
  return fused(Normalization::Softmax)(stream, {}, {&args, {options.axis}}, {options.strategy});
}

void softmax(const Stream& stream, const FusedArgs& args, const ListOf<Tensor>& outputs,
             const SoftmaxOptions& options) {
  fused(Normalization::Softmax)
      .into(stream, {}, outputs.elements(), {&args, {options.axis}}, {options.strategy});
}

std::vector<Tensor> log_softmax(const Stream& stream, const FusedArgs& args,
                                const SoftmaxOptions& options) {
  return fused(Normalization::LogSoftmax)(stream, {}, {&args, {options.axis}}, {options.strategy});
}

void log_softmax(const Stream& stream, const FusedArgs& args, const ListOf<Tensor>& outputs,
                 const SoftmaxOptions& options) {
  fused(Normalization::LogSoftmax)
      .into(stream, {}, outputs.elements(), {&args, {options.axis}}, {options.strategy});
}

std::vector<Tensor> layer_norm(const Stream& stream, const FusedArgs& args,
                               const std::optional<Tensor>& weight,
                               const std::optional<Tensor>& bias, const NormOptions& options) {
  return fused(Normalization::LayerNorm)(stream, with_weights({}, weight, bias),
                                         {&args, {.eps = options.eps, .skips_weight = !weight}},
                                         {options.strategy});
}

void layer_norm(const Stream& stream, const FusedArgs& args, const std::optional<Tensor>& weight,
                const std::optional<Tensor>& bias, const ListOf<Tensor>& outputs,
                const NormOptions& options) {
  fused(Normalization::LayerNorm)
      .into(stream, with_weights({}, weight, bias), outputs.elements(),
            {&args, {.eps = options.eps, .skips_weight = !weight}}, {options.strategy});
}

std::vector<Tensor> rms_norm(const Stream& stream, const FusedArgs& args,
                             const std::optional<Tensor>& weight, const NormOptions& options) {
  return fused(Normalization::RmsNorm)(stream, with_weights({}, weight, {}),
                                       {&args, {.eps = options.eps}}, {options.strategy});
}

void rms_norm(const Stream& stream, const FusedArgs& args, const std::optional<Tensor>& weight,
              const ListOf<Tensor>& outputs, const NormOptions& options) {
  fused(Normalization::RmsNorm)
      .into(stream, with_weights({}, weight, {}), outputs.elements(), {&args, {.eps = options.eps}},
            {options.strategy});
}

} // namespace ops
} // namespace kiln
