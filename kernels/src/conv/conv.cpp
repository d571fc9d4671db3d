// The convolution as users and the registry call it.
#include "ir/src/fail.hpp"
#include "kernels/src/conv/launch.hpp"
#include "kernels/src/operations.hpp"
#include "kernels/src/strategy.hpp"
#include "runtime/src/memory/layout.hpp"
#include "runtime/src/support/range.hpp"

namespace kiln {
namespace detail::conv {
namespace {

/// The options of the epilogue, whose tensors all broadcast to a result of this shape.
ops::MatmulOptions epilogue_options(const ops::ConvOptions& options, const Dims& channels_last) {
  const auto per_channel = [&](std::string_view name, const Tensor& tensor) {
    if (tensor.shape() != Dims{channels_last[-1]}) {
      fail(ErrorKind::InvalidArgument,
           "conv cannot take {} as {} for {} output channels; give it the shape [{}]",
           describe(tensor), name, channels_last[-1], channels_last[-1]);
    }
    return in_layout(tensor.broadcast_to(channels_last), options.layout);
  };
  ops::MatmulOptions epilogue{.alpha = options.alpha,
                              .beta = options.beta,
                              .addend = options.residual,
                              .activation = options.activation,
                              .function = options.function,
                              .operands = options.operands,
                              .out_dtype = options.out_dtype};
  for (const Tensor& scale : options.scales) {
    epilogue.scales.push_back(per_channel("a scale", scale));
  }
  if (options.bias) {
    epilogue.bias = per_channel("the bias", *options.bias);
  }
  return epilogue;
}

/// One call, whose operands have been checked. It refers to them, and to the options. `given` is
/// the dtype of the output that it will be run with, if it is to allocate none.
class ConvCall {
public:
  ConvCall(const Device& device, const Tensor& x, const Tensor& weights, Gaps weight_gaps,
           const ops::ConvOptions& options, std::optional<StorageType> given = {},
           std::optional<int> lanes = {})
      : x_(x), weights_(weights), weight_gaps_(weight_gaps), options_(options),
        wishes_{.tf32 = options.tf32, .lanes = lanes}, window_(window_of(weights, options)),
        shape_(result_shape(x, weights, window_, options)),
        epilogue_(epilogue_options(options, shape_)),
        formula_(device.target(), {"conv", "residual", {"input", "weights"}}, x.dtype(),
                 in_layout(shape_, options.layout), epilogue_, given) {}

  [[nodiscard]] std::string plan(const Device& device) const {
    const Stream dry = Device::open("dry", {.bundles = std::vector<std::string>{}}).stream();
    const Problem problem = problem_for(dry, new_result(dry), matmul::Purpose::Plan);
    return describe_strategy(
        tuner(), options_.strategy, device, key_of(problem), [&](std::string_view strategy) {
          return describe_plan(plan_conv(device.target(), problem, wishes_, strategy), problem);
        });
  }

  [[nodiscard]] Tensor run(const Stream& stream) const {
    Tensor out = new_result(stream);
    run(stream, out);
    return out;
  }

  void run(const Stream& stream, const Tensor& out) const {
    formula_.check_output(out, x_, weights_);
    Problem problem = problem_for(stream, out, matmul::Purpose::Launch);
    const Tensor target = problem.result.out;
    const Range range("conv");
    run_strategy(
        tuner(), options_.strategy, stream, key_of(problem), {&target, 1},
        [&](const Stream& on, std::string_view strategy, Operands outputs) {
          problem.result.out = outputs[0];
          const Plan plan = plan_conv(on.device().target(), problem, wishes_, strategy);
          if (out.size() > 0) {
            launch_conv(on, plan, problem, formula_);
          }
        },
        [&](Forms /*only_one*/) {
          if (out.size() > 0) {
            problem.result.out = target;
            const Problem padded = problem.padded();
            launch_conv(stream, general_plan(padded), padded, formula_);
          }
        });
  }

private:
  static const Autotuner& tuner() {
    static const auto& instance = // It asks for a gain for the matmul's reason.
        *new Autotuner(library_tuner("conv", "conv", conv_candidates(), {.least_gain = 0.02}));
    return instance;
  }

  [[nodiscard]] Problem problem_for(const Stream& stream, const Tensor& out,
                                    matmul::Purpose purpose) const {
    matmul::Destination result{out, formula_.sides, formula_.dtype};
    for (Tensor* tensor : result.tensors()) {
      *tensor = with_channels_last(*tensor, options_.layout);
    }
    return {formula_.multiplied(stream, with_channels_last(x_, options_.layout), purpose),
            formula_.multiplied(stream, with_channels_last(weights_, options_.layout), purpose),
            formula_.sums_in_f64 ? Gaps::Unknown : weight_gaps_,
            window_,
            options_.groups,
            std::move(result)};
  }

  /// Where the input's strides leave its order open, that is the layout's.
  [[nodiscard]] Tensor new_result(const Stream& stream) const {
    using enum ops::ConvLayout;
    const Tensor x = with_channels_last(x_, options_.layout);
    const bool is_open = x_.is_contiguous() || x.shape()[-1] == 1;
    const ops::ConvLayout own = has_channels_innermost(x) ? ChannelsLast : ChannelsFirst;
    const ops::ConvLayout order = is_open ? options_.layout : own;
    const Tensor result = stream.empty(formula_.out_dtype, in_layout(shape_, order));
    return in_layout(with_channels_last(result, order), options_.layout);
  }

  [[nodiscard]] TuningKey key_of(const Problem& problem) const {
    const auto layout_of = [](const Tensor& tensor) {
      if (allows_tma_load(tensor)) {
        return "last";
      }
      return has_channels_innermost(tensor) ? "misaligned" : "first";
    };
    std::string layout = fmt::format("{} {}", layout_of(problem.x), layout_of(problem.result.out));
    for (const WindowAxis& along : window_) {
      layout += fmt::format(" {}/{}/{}", along.filter, along.stride, along.dilation);
    }
    layout += wishes_.tf32 ? " tf32" : "";
    layout += options_.residual || options_.function ? " fused" : "";
    return {.dtypes = {problem.dtype(), problem.result.out.dtype()},
            .sizes = {problem.groups, problem.pixels(), problem.group_outputs(),
                      problem.group_inputs()},
            .layout = layout};
  }

  const Tensor& x_;
  const Tensor& weights_;
  Gaps weight_gaps_;
  const ops::ConvOptions& options_;
  matmul::Wishes wishes_;
  Window window_;
  /// Of the result, with its channels last.
  Dims shape_;
  ops::MatmulOptions epilogue_;
  matmul::Formula formula_;
};

Tensor prepared(const Stream& stream, const Tensor& weights, ops::ConvLayout layout) {
  window_of(weights, {.layout = layout});
  const Tensor given = with_channels_last(weights, layout);
  const Tensor packed = pack(stream, given, prepared_packing(given));
  return in_layout(packed.view(given.shape(), packed.strides()), layout);
}

ConvCall call_of(const Device& device, const Tensor& x, const ops::ConvWeights& weights,
                 const ops::ConvOptions& options, std::optional<StorageType> given = {}) {
  if (weights.layout() != options.layout) {
    fail(ErrorKind::InvalidArgument,
         "conv has a layout with channels {}, and its weights were prepared with channels {}; give "
         "both the same one",
         place_of_channels(options.layout), place_of_channels(weights.layout()));
  }
  return {device, x, weights.tensor(), Gaps::Zeros, options, given};
}

ops::ConvOptions options_of(const ops::Choices& choices) {
  const ops::ConvOptions defaults;
  return {.stride = choices.stride.value_or(defaults.stride),
          .padding = choices.padding.value_or(defaults.padding),
          .padding_after = choices.padding_after,
          .dilation = choices.dilation.value_or(defaults.dilation),
          .groups = choices.groups.value_or(defaults.groups),
          .layout = choices.layout.value_or(defaults.layout),
          .residual = choices.residual,
          .bias = choices.bias,
          .activation = choices.activation.value_or(defaults.activation),
          .out_dtype = choices.out_dtype,
          .tf32 = choices.tf32,
          .strategy = choices.strategy};
}

ConvCall call_of(const Device& device, Operands given, const ops::ConvOptions& options,
                 const ops::Choices& choices, std::optional<StorageType> out = {}) {
  return {device, given[0], given[1], Gaps::Unknown, options, out, choices.vector_size};
}

} // namespace
} // namespace detail::conv

using detail::conv::ConvCall;
using detail::conv::Gaps;

std::vector<detail::OperationEntry> detail::conv_operations() {
  using conv::call_of;
  using conv::options_of;
  using enum ops::Option;
  return {
      {.name = "conv",
       .summary = "convolution in 1 to 3 dimensions, with a bias, a residual and an activation",
       .operand_count = 2,
       .options = {OutDType, Bias, Activation, Tf32, Stride, Padding, PaddingAfter, Dilation,
                   Groups, Layout, Residual},
       .strategies = {"autotune", "heuristic", "general", "im2col", "im2col,m=256,n=64,cluster=2",
                      "stem", "gather", "gather,m=64,n=64,splits=2", "fma", "matmul", "direct",
                      "direct,height=2,width=2", "panels"},
       .plan =
           [](const Device& device, Operands given, const ops::Choices& choices) {
             return call_of(device, given, options_of(choices), choices).plan(device);
           },
       .run =
           [](const Stream& stream, Operands given, const ops::Choices& choices) {
             return std::vector{
                 call_of(stream.device(), given, options_of(choices), choices).run(stream)};
           },
       .run_into =
           [](const Stream& stream, Operands given, const Tensor& out,
              const ops::Choices& choices) {
             call_of(stream.device(), given, options_of(choices), choices, out.dtype())
                 .run(stream, out);
           }}};
}

ops::ConvWeights::ConvWeights(const Stream& stream, const Tensor& weights, ConvLayout layout)
    : tensor_(detail::conv::prepared(stream, weights, layout)), layout_(layout) {}

Tensor ops::conv(const Stream& stream, const Tensor& x, const Tensor& weights,
                 const ConvOptions& options) {
  return ConvCall(stream.device(), x, weights, Gaps::Unknown, options).run(stream);
}

Tensor ops::conv(const Stream& stream, const Tensor& x, const ConvWeights& weights,
                 const ConvOptions& options) {
  return detail::conv::call_of(stream.device(), x, weights, options).run(stream);
}

void ops::conv(const Stream& stream, const Tensor& x, const Tensor& weights, const Tensor& out,
               const ConvOptions& options) {
  ConvCall(stream.device(), x, weights, Gaps::Unknown, options, out.dtype()).run(stream, out);
}

void ops::conv(const Stream& stream, const Tensor& x, const ConvWeights& weights, const Tensor& out,
               const ConvOptions& options) {
  detail::conv::call_of(stream.device(), x, weights, options, out.dtype()).run(stream, out);
}

} // namespace kiln
