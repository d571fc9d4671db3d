// The convolution as an operation. It refuses what PyTorch refuses, with the caller's own shapes.
#include "kernels/src/conv/plan.hpp"
#include "kernels/src/matmul/product_operation.hpp"

#include <kiln/ir/quote.hpp>

#include <numeric>
#include <set>

namespace kiln {
namespace detail::conv {
namespace {

constexpr ErrorKind bad_argument = ErrorKind::InvalidArgument;

/// The largest stride, padding or dilation. With no more, no coordinate overflows a 32-bit index.
constexpr std::int64_t largest_step = std::int64_t{1} << 20;

std::int64_t setting(std::string_view name, const Dims& values, int axis, int axes,
                     std::int64_t least) {
  if (values.size() != 1 && values.size() != axes) {
    throw_error(bad_argument,
                "conv cannot take a {} of {} for {} spatial {}; give one number, or one for each",
                name, to_string(values), axes, axes == 1 ? "axis" : "axes");
  }
  const std::int64_t value = values[values.size() == 1 ? 0 : axis];
  if (value < least || value > largest_step) {
    throw_error(bad_argument, "conv cannot take a {} of {}; make each number from {} to {}", name,
                to_string(values), least, largest_step);
  }
  return value;
}

void check_weights(const Tensor& weights, std::int64_t groups) {
  if (weights.rank() < 3 || weights.rank() > 2 + most_axes) {
    throw_error(
        bad_argument,
        "conv cannot take the weights {}; give them 1 to 3 spatial axes, and two for channels",
        describe(weights));
  }
  const StorageType dtype = weights.dtype();
  if (dtype != f16 && dtype != bf16 && dtype != f32 && dtype != f64) {
    throw_error(bad_argument, "conv cannot take the weights {}; give them f16, bf16, f32 or f64",
                describe(weights));
  }
  if (groups < 1) {
    throw_error(bad_argument, "conv cannot take {} groups; give it 1 or more", groups);
  }
  if (weights.shape()[0] % groups != 0) {
    throw_error(
        bad_argument,
        "conv cannot split the {} output channels of the weights {} into {} groups; make them a "
        "multiple of the groups",
        weights.shape()[0], describe(weights), groups);
  }
}

/// The view of a tensor, or the shape, whose last axis is the channels.
template <class T> T with_channels_last(const T& given, ops::ConvLayout layout) {
  return layout == ops::ConvLayout::ChannelsLast ? given : matmul::moved(given, 1, -1);
}
/// The way back.
template <class T> T in_layout(const T& given, ops::ConvLayout layout) {
  return layout == ops::ConvLayout::ChannelsLast ? given : matmul::moved(given, -1, 1);
}

/// "first" or "last", for errors.
std::string_view place_of_channels(ops::ConvLayout layout) {
  return layout == ops::ConvLayout::ChannelsLast ? "last" : "first";
}

/// Throws unless the weights and the options suit each other.
Window window_of(const Tensor& weights, const ops::ConvOptions& options) {
  if (options.layout != ops::ConvLayout::ChannelsFirst &&
      options.layout != ops::ConvLayout::ChannelsLast) {
    throw_error(bad_argument, "conv has no layout {}; give it ChannelsFirst or ChannelsLast",
                static_cast<int>(options.layout));
  }
  check_weights(weights, options.groups);
  const Dims shape = with_channels_last(weights.shape(), options.layout);
  const int axes = shape.size() - 2;
  Window window;
  for (int axis = 0; axis < axes; ++axis) {
    if (shape[axis + 1] == 0) {
      throw_error(bad_argument,
                  "conv cannot take the weights {}, whose filter is empty; give it a tap",
                  describe(weights));
    }
    window.push_back(
        {.filter = shape[axis + 1],
         .stride = setting("stride", options.stride, axis, axes, 1),
         .dilation = setting("dilation", options.dilation, axis, axes, 1),
         .padding_before = setting("padding", options.padding, axis, axes, 0),
         .padding_after = setting("padding_after", options.padding_after.value_or(options.padding),
                                  axis, axes, 0)});
  }
  return window;
}

/// The shape of the result, with its channels last. Throws unless the input suits the rest.
Dims result_shape(const Tensor& x, const Tensor& weights, const Window& window,
                  const ops::ConvOptions& options) {
  const auto refuse = [&](const std::string& reason) {
    throw_error(bad_argument, "conv cannot apply the weights {} to {}, with channels {}: {}",
                describe(weights), describe(x), place_of_channels(options.layout), reason);
  };
  if (x.dtype() != weights.dtype()) {
    refuse("their dtypes differ; cast one of them");
  }
  if (x.rank() != weights.rank()) {
    refuse(fmt::format("the input needs {} axes too, and the first is the batch", weights.rank()));
  }
  Dims shape = with_channels_last(x.shape(), options.layout);
  if (shape[-1] % options.groups != 0) {
    refuse(fmt::format("{} groups do not divide the input's {} channels; make those a multiple",
                       options.groups, shape[-1]));
  }
  if (const std::int64_t taken = with_channels_last(weights.shape(), options.layout)[-1];
      shape[-1] / options.groups != taken) {
    refuse(fmt::format("the weights take {} channels, and the input has {}{}; make them agree",
                       taken, shape[-1] / options.groups,
                       options.groups == 1 ? ""
                                           : fmt::format(" in each of {} groups", options.groups)));
  }
  int axis = 1;
  for (const WindowAxis& along : window) {
    const std::int64_t padded = shape[axis] + along.padding_before + along.padding_after;
    if (padded == 0 || along.filter - 1 > (padded - 1) / along.dilation) {
      refuse(
          fmt::format("a filter of {} with a dilation of {} is larger than the padded input's {} "
                      "along spatial axis {}; pad it more",
                      along.filter, along.dilation, padded, axis - 1));
    }
    shape[axis] = outputs_over(along, shape[axis]);
    ++axis;
  }
  shape[-1] = weights.shape()[0];
  return shape;
}

/// The options of the epilogue, whose tensors all broadcast to a result of this shape.
ops::MatmulOptions epilogue_options(const ops::ConvOptions& options, const Dims& channels_last) {
  const auto per_channel = [&](std::string_view name, const Tensor& tensor) {
    if (tensor.shape() != Dims{channels_last[-1]}) {
      throw_error(ErrorKind::InvalidArgument,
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

/// One call, whose operands have been checked. It refers to them, and to the options.
class ConvCall {
public:
  ConvCall(const ops::Call<ops::ConvOptions>& call, GapContents weight_gaps)
      : target_(call.target), x_(call.operands[0]), weights_(call.operands[1]),
        weight_gaps_(weight_gaps), options_(call.options),
        constraints_(matmul::constraints_of("conv", call)), window_(window_of(weights_, options_)),
        shape_(result_shape(x_, weights_, window_, options_)),
        epilogue_(epilogue_options(options_, shape_)),
        spec_(call.target, {"conv", "residual", {"input", "weights"}}, x_.dtype(),
              in_layout(shape_, options_.layout), epilogue_, matmul::given_dtype(call)) {}

  [[nodiscard]] const matmul::EpilogueSpec& spec() const { return spec_; }

  [[nodiscard]] Problem given_problem(const Stream* stream, const Tensor& out) const {
    matmul::Destination result{out, spec_.operands, spec_.dtype, out.rank() - 2};
    for (Tensor* tensor : result.tensors()) {
      *tensor = with_channels_last(*tensor, options_.layout);
    }
    return {spec_.multiplied(stream, with_channels_last(x_, options_.layout)),
            spec_.multiplied(stream, with_channels_last(weights_, options_.layout)),
            spec_.sums_in_f64 ? GapContents::Unknown : weight_gaps_,
            window_,
            options_.groups,
            std::move(result),
            constraints_};
  }

  [[nodiscard]] Problem as_planned(const Stream* stream, Problem problem,
                                   std::string_view strategy) const {
    const matmul::Extents extents = problem.extents(problem.group_inputs());
    if (takes_three_products(target_, problem.dtype(), extents, constraints_, strategy)) {
      problem.x = in_three_parts(stream, problem.x, matmul::Side::Left, problem.groups);
      problem.weights = in_three_parts(stream, problem.weights, matmul::Side::Right);
      problem.weight_gaps = GapContents::Unknown;
      problem.constraints.precision = ops::Precision::Tf32;
    }
    return problem;
  }

  /// Each size's own plan, and every tile with TMA for each way in which the tensors can lie.
  void launch_menu(const Stream& stream, const Tensor& out) const {
    std::set<std::tuple<std::string, std::size_t, bool, std::int64_t>> layouts;
    given_problem(&stream, out).for_each_size(stream, [&](const Problem& resized) {
      const Problem other = as_planned(&stream, resized, heuristic);
      const std::int64_t images = other.x.shape(0);
      const Plan own = plan_for(target_, other, heuristic);
      launch_plan(stream, own, other, spec_);
      const std::vector<Plan> plans = with_other_tiles(target_, other, own);
      const std::int64_t alignment = std::gcd(other.pixels() / images, 8);
      if (!plans.empty() &&
          layouts.emplace(describe_plan(plans[0]), plans.size(), images > 1, alignment).second) {
        for (const Plan& plan : plans) {
          launch_plan(stream, plan, other, spec_);
        }
      }
    });
  }

  /// Where the input's strides leave its order open, that is the layout's.
  [[nodiscard]] Tensor result() const {
    using enum ops::ConvLayout;
    const Tensor x = with_channels_last(x_, options_.layout);
    const bool is_open = x_.is_contiguous() || x.shape()[-1] == 1;
    const ops::ConvLayout own = has_channels_innermost(x) ? ChannelsLast : ChannelsFirst;
    const ops::ConvLayout order = is_open ? options_.layout : own;
    const Tensor result = Tensor::placeholder(spec_.out_dtype, in_layout(shape_, order));
    return in_layout(with_channels_last(result, order), options_.layout);
  }

  [[nodiscard]] TuningKey key(const Tensor& out) const {
    const Problem problem = as_planned(nullptr, given_problem(nullptr, out), heuristic);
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
    layout += problem.constraints.in_key();
    layout += options_.residual || options_.function ? " fused" : "";
    return {.dtypes = {problem.dtype(), problem.result.out.dtype()},
            .sizes = {problem.groups, problem.pixels(), problem.group_outputs(),
                      problem.group_inputs()},
            .layout = layout};
  }

private:
  const Target& target_;
  const Tensor& x_;
  const Tensor& weights_;
  GapContents weight_gaps_;
  const ops::ConvOptions& options_;
  matmul::PlanConstraints constraints_;
  Window window_;
  /// The shape of the result, with its channels last.
  Dims shape_;
  ops::MatmulOptions epilogue_;
  matmul::EpilogueSpec spec_;
};

Tensor prepared(const Stream& stream, const Tensor& weights, ops::ConvLayout layout) {
  window_of(weights, {.layout = layout});
  const Tensor given = with_channels_last(weights, layout);
  const Tensor packed = matmul::pack(stream, given, 1, aligned_packing(given).channels);
  return in_layout(packed.view(given.shape(), packed.strides()), layout);
}

using ConvOperation = ops::TypedOperation<ops::ConvOptions>;

ConvOperation define_conv(const Autotuner& tuner, GapContents weight_gaps) {
  using Options = ops::ConvOptions;
  const auto spatial = [](const char* name, auto field, const char* summary) {
    return ops::Option<Options>(name, field, summary).within(1, 3);
  };
  return matmul::product_operation<ConvCall, Options>(
      {.name = "conv",
       .summary = "convolution in 1 to 3 dimensions, with a bias, a residual and an activation",
       .options = {spatial("stride", &Options::stride, "The filter's step, as in 2 or 2,1 (1)"),
                   spatial("padding", &Options::padding, "The zeros around the input (0)"),
                   spatial("padding_after", &Options::padding_after,
                           "The zeros after the input, if they differ"),
                   spatial("dilation", &Options::dilation, "The distance between taps (1)"),
                   {"groups", &Options::groups, "How many separate groups the channels form (1)"},
                   {"layout", &Options::layout, "The order of the axes (nchw)", {"nchw", "nhwc"}},
                   {"residual", &Options::residual, "What is added before the activation"}},
       .strategies = {"im2col", "im2col,m=256,n=64,cluster=2", "stem", "gather",
                      "gather,m=64,n=64,splits=2", "fma", "matmul", "direct",
                      "direct,height=2,width=2", "panels", "channels", "groups"}},
      tuner, weight_gaps);
}

/// Prepared weights have zeros in their gaps, so their plans differ.
struct ConvOperations {
  Autotuner tuner = matmul::product_tuner("conv", conv_candidates());
  ConvOperation plain = define_conv(tuner, GapContents::Unknown);
  ConvOperation prepared = define_conv(tuner, GapContents::Zeros);
};

const ConvOperations& convolutions() {
  static const auto& operations = *new ConvOperations;
  return operations;
}

const ConvOperation& operation_for(const ops::ConvWeights& weights,
                                   const ops::ConvOptions& options) {
  if (weights.layout() != options.layout) {
    throw_error(
        ErrorKind::InvalidArgument,
        "conv has a layout with channels {}, and its weights were prepared with channels {}; give "
        "both the same one",
        place_of_channels(options.layout), place_of_channels(weights.layout()));
  }
  return convolutions().prepared;
}

} // namespace
} // namespace detail::conv

using detail::conv::convolutions;
using detail::conv::operation_for;

std::vector<ops::Operation> detail::conv_operations() { return {convolutions().plain}; }

ops::ConvWeights::ConvWeights(const Stream& stream, const Tensor& weights, ConvLayout layout)
    : tensor_(detail::conv::prepared(stream, weights, layout)), layout_(layout) {}

Tensor ops::conv(const Stream& stream, const Tensor& x, const Tensor& weights,
                 const ConvOptions& options) {
  return convolutions().plain(stream, std::array{x, weights}, options, {options.strategy}).front();
}

Tensor ops::conv(const Stream& stream, const Tensor& x, const ConvWeights& weights,
                 const ConvOptions& options) {
  return operation_for(weights, options)(stream, std::array{x, weights.tensor()}, options,
                                         {options.strategy})
      .front();
}

void ops::conv(const Stream& stream, const Tensor& x, const Tensor& weights, const Tensor& out,
               const ConvOptions& options) {
  convolutions().plain.into(stream, std::array{x, weights}, {&out, 1}, options, {options.strategy});
}

void ops::conv(const Stream& stream, const Tensor& x, const ConvWeights& weights, const Tensor& out,
               const ConvOptions& options) {
  operation_for(weights, options)
      .into(stream, std::array{x, weights.tensor()}, {&out, 1}, options, {options.strategy});
}

} // namespace kiln
