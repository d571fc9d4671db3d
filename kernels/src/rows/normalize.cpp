// The softmaxes and the norms as operations.
#include "kernels/src/common/precision.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/rows/normalize_kernel.hpp"
#include "kernels/src/rows/row_operation.hpp"

#include <kiln/kernels/normalize.hpp>
#include <kiln/runtime/layout.hpp>

#include <llvm/ADT/SmallVector.h>

#include <array>

namespace kiln {
namespace detail::rows {
namespace {

void require_floats(const ops::CallInfo& call, const Tensor& tensor) {
  if (kind_of(tensor.dtype()) != Kind::Float) {
    throw_error(ErrorKind::InvalidArgument, "{} takes floats, not {}; convert it to f32 first",
                call.operation, describe(tensor));
  }
}

ops::Definition<RowOptions> with_strategies(ops::Definition<RowOptions> definition) {
  definition.strategies = {"held",   "held,vectors=8", "staged",
                           "reread", "split",          "split,units=32,vectors=2,cubes=3",
                           "passes"};
  return definition;
}

/// One of the four operations, with its kernels.
class Normalizing final : public RowOperation {
public:
  Normalizing(Normalization normalization, const ops::Definition<RowOptions>& definition)
      : RowOperation(with_strategies(definition),
                     library_tuner("rows", definition.name, normalize_candidates())),
        normalization_(normalization), kernels_(definition.name) {}

private:
  [[nodiscard]] RowProblem problem_of(const RowCall& call, const Tensor& x,
                                      std::span<const Tensor> beside) const override {
    const std::optional<int> axis = checked_axis(call.operation, x, call.options.axis.value_or(-1));
    require_floats(call, x);
    const std::int64_t length = axis ? x.shape(*axis) : 1;
    for (const Tensor& values : beside) {
      require_floats(call, values);
      if (values.shape() != Dims{length}) {
        throw_error(ErrorKind::InvalidArgument,
                    "a weight or bias of {} for {} has the shape [{}], not {}", call.operation,
                    describe(x), length, to_string(values.shape()));
      }
    }
    const bool is_softmax =
        normalization_ == Normalization::Softmax || normalization_ == Normalization::LogSoftmax;
    return {.kind = is_softmax ? RowKind::Softmax : RowKind::Norm,
            .x = x,
            .y = Tensor::placeholder(x.dtype(), x.shape()),
            .axis = axis,
            .lanes = call.vector_size,
            .beside = {beside.begin(), beside.end()},
            .needs_f64 = !is_in_range_of_f32(call.options.eps)};
  }

  void check_output(const RowCall& call, const RowProblem& problem,
                    const Tensor& out) const override {
    if (out.shape() != problem.y.shape() || kind_of(out.dtype()) != Kind::Float) {
      throw_error(ErrorKind::InvalidArgument,
                  "{} of {} cannot be written to {}; give floats of its shape", call.operation,
                  describe(problem.x), describe(out));
    }
  }

  void launch(const Stream& stream, const RowCall& call, const RowProblem& problem) const override {
    Recipe recipe{.normalization = normalization_,
                  .eps = problem.kind == RowKind::Softmax ? 0 : call.options.eps};
    std::span<const Tensor> beside = problem.beside;
    if (!beside.empty() && !call.options.skips_weight) {
      recipe.weight = beside.front();
      beside = beside.subspan(1);
    }
    if (!beside.empty()) {
      recipe.bias = beside.front();
    }
    kernels_.launch(stream, plan_normalize(call, problem), recipe, problem);
  }

  [[nodiscard]] std::string describe_plan(const RowCall& call,
                                          const RowProblem& problem) const override {
    return rows::describe_plan(plan_normalize(call, problem));
  }

  Normalization normalization_;
  NormalizeKernels kernels_;
};

const Normalizing& normalizing(Normalization normalization) {
  using Option = ops::Option<RowOptions>;
  static const auto& all = *[] {
    const Option axis{"axis", &RowOptions::axis, "The axis to work along (-1)"};
    const Option eps =
        Option{"eps", &RowOptions::eps, "What is added to the variance (1e-5)"}.within(0);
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

using enum detail::rows::Normalization;
using detail::rows::normalizing;
using detail::rows::with_weights;

std::vector<ops::Operation> detail::normalize_operations() {
  return {normalizing(Softmax).plain(), normalizing(LogSoftmax).plain(),
          normalizing(LayerNorm).plain(), normalizing(RmsNorm).plain()};
}

namespace ops {

Tensor softmax(const Stream& stream, const Tensor& x, const SoftmaxOptions& options) {
  return normalizing(Softmax).plain()(stream, {&x, 1}, {options.axis}, {options.strategy}).front();
}

void softmax(const Stream& stream, const Tensor& x, const Tensor& out,
             const SoftmaxOptions& options) {
  normalizing(Softmax).plain().into(stream, {&x, 1}, {&out, 1}, {options.axis}, {options.strategy});
}

Tensor log_softmax(const Stream& stream, const Tensor& x, const SoftmaxOptions& options) {
  return normalizing(LogSoftmax)
      .plain()(stream, {&x, 1}, {options.axis}, {options.strategy})
      .front();
}

void log_softmax(const Stream& stream, const Tensor& x, const Tensor& out,
                 const SoftmaxOptions& options) {
  normalizing(LogSoftmax)
      .plain()
      .into(stream, {&x, 1}, {&out, 1}, {options.axis}, {options.strategy});
}

Tensor layer_norm(const Stream& stream, const Tensor& x, const std::optional<Tensor>& weight,
                  const std::optional<Tensor>& bias, const NormOptions& options) {
  return normalizing(LayerNorm)
      .plain()(stream, with_weights(x, weight, bias), {.eps = options.eps, .skips_weight = !weight},
               {options.strategy})
      .front();
}

void layer_norm(const Stream& stream, const Tensor& x, const std::optional<Tensor>& weight,
                const std::optional<Tensor>& bias, const Tensor& out, const NormOptions& options) {
  normalizing(LayerNorm).plain().into(stream, with_weights(x, weight, bias), {&out, 1},
                                      {.eps = options.eps, .skips_weight = !weight},
                                      {options.strategy});
}

Tensor rms_norm(const Stream& stream, const Tensor& x, const std::optional<Tensor>& weight,
                const NormOptions& options) {
  return normalizing(RmsNorm)
      .plain()(stream, with_weights(x, weight, {}), {.eps = options.eps}, {options.strategy})
      .front();
}

void rms_norm(const Stream& stream, const Tensor& x, const std::optional<Tensor>& weight,
              const Tensor& out, const NormOptions& options) {
  normalizing(RmsNorm).plain().into(stream, with_weights(x, weight, {}), {&out, 1},
                                    {.eps = options.eps}, {options.strategy});
}

std::vector<Tensor> softmax(const Stream& stream, const FusedArgs& args,
                            const SoftmaxOptions& options) {
  return normalizing(Softmax).fused()(stream, {}, {.axis = options.axis, .fused = &args},
                                      {options.strategy});
}

void softmax(const Stream& stream, const FusedArgs& args, const ListOf<Tensor>& outputs,
             const SoftmaxOptions& options) {
  normalizing(Softmax).fused().into(stream, {}, outputs.elements(),
                                    {.axis = options.axis, .fused = &args}, {options.strategy});
}

std::vector<Tensor> log_softmax(const Stream& stream, const FusedArgs& args,
                                const SoftmaxOptions& options) {
  return normalizing(LogSoftmax)
      .fused()(stream, {}, {.axis = options.axis, .fused = &args}, {options.strategy});
}

void log_softmax(const Stream& stream, const FusedArgs& args, const ListOf<Tensor>& outputs,
                 const SoftmaxOptions& options) {
  normalizing(LogSoftmax)
      .fused()
      .into(stream, {}, outputs.elements(), {.axis = options.axis, .fused = &args},
            {options.strategy});
}

std::vector<Tensor> layer_norm(const Stream& stream, const FusedArgs& args,
                               const std::optional<Tensor>& weight,
                               const std::optional<Tensor>& bias, const NormOptions& options) {
  return normalizing(LayerNorm).fused()(
      stream, with_weights({}, weight, bias),
      {.eps = options.eps, .skips_weight = !weight, .fused = &args}, {options.strategy});
}

void layer_norm(const Stream& stream, const FusedArgs& args, const std::optional<Tensor>& weight,
                const std::optional<Tensor>& bias, const ListOf<Tensor>& outputs,
                const NormOptions& options) {
  normalizing(LayerNorm).fused().into(stream, with_weights({}, weight, bias), outputs.elements(),
                                      {.eps = options.eps, .skips_weight = !weight, .fused = &args},
                                      {options.strategy});
}

std::vector<Tensor> rms_norm(const Stream& stream, const FusedArgs& args,
                             const std::optional<Tensor>& weight, const NormOptions& options) {
  return normalizing(RmsNorm).fused()(stream, with_weights({}, weight, {}),
                                      {.eps = options.eps, .fused = &args}, {options.strategy});
}

void rms_norm(const Stream& stream, const FusedArgs& args, const std::optional<Tensor>& weight,
              const ListOf<Tensor>& outputs, const NormOptions& options) {
  normalizing(RmsNorm).fused().into(stream, with_weights({}, weight, {}), outputs.elements(),
                                    {.eps = options.eps, .fused = &args}, {options.strategy});
}

} // namespace ops
} // namespace kiln
