// The convolution's plans and refusals, on devices that run nothing.
#include "tests/support/fixtures.hpp"

#include <kiln/testing.hpp>

namespace kiln::test {
namespace {

constexpr ops::ConvLayout channels_last = ops::ConvLayout::ChannelsLast;

/// A square layer on 64 images, with channels last, and padding that keeps the size.
struct Layer {
  [[nodiscard]] std::vector<Tensor> operands(const Stream& stream) const {
    return {stream.empty(dtype, {64, side, side, inputs}),
            stream.empty(dtype, {outputs, filter, filter, inputs / groups})};
  }
  [[nodiscard]] ops::ConvOptions options() const {
    return {.stride = {stride}, .padding = {filter / 2}, .groups = groups, .layout = channels_last};
  }
  [[nodiscard]] std::string plan(const Device& device, const std::string& strategy = "") const {
    return ops::find_operation("conv").describe(
        device, operands(device.stream()),
        {.strategy = strategy,
         .options = {
             {"stride", stride}, {"padding", filter / 2}, {"groups", groups}, {"layout", "nhwc"}}});
  }

  std::int64_t side;
  std::int64_t inputs;
  std::int64_t outputs;
  std::int64_t filter;
  std::int64_t stride = 1;
  std::int64_t groups = 1;
  StorageType dtype = f16;
};

constexpr Layer first_layer{224, 3, 64, 7, 2};
constexpr Layer middle_layer{28, 128, 128, 3};
constexpr Layer pointwise_layer{56, 64, 256, 1};
constexpr Layer depthwise_layer{56, 144, 144, 3, 1, 144};

TEST_CASE(
    "a conv's plan suits its layer and its GPU, and starts with the strategy that forces it") {
  const auto starts = [&](const std::string& start, const Layer& layer, const char* name = "dry") {
    const Device device = Device::open(name);
    const std::string plan = layer.plan(device);
    CHECK_MESSAGE(plan.starts_with(start), plan);
    CHECK(layer.plan(device, plan.substr(0, plan.find(':'))) == plan);
  };
  starts("stem", first_layer);
  starts("stem", first_layer, "dry:sm_80");
  starts("stem", {7, 3, 64, 3});
  starts("im2col", {7, 16, 1024, 3});
  starts("im2col,m=192,n=128", middle_layer);
  starts("im2col", {56, 256, 512, 1, 2});
  starts("matmul", pointwise_layer);
  starts("direct", depthwise_layer);
  starts("direct", {56, 128, 128, 3, 1, 32});
  starts("gather", {224, 3, 768, 16, 16});
  starts("gather", middle_layer, "dry:sm_80");
  starts("fma", {28, 128, 128, 3, 1, 1, f32});
}

TEST_CASE_FIXTURE(OnDry, "the heuristic chooses a routine that takes the knobs which are forced") {
  for (const Layer& layer : {first_layer, depthwise_layer, Layer{56, 128, 128, 3, 1, 16}}) {
    CHECK(layer.plan(device, "heuristic,splits=1").starts_with("im2col"));
    CHECK(layer.plan(Device::open("dry:sm_80"), "heuristic,m=64").starts_with("gather,m=64"));
    CHECK(layer.plan(device, "heuristic,height=2").starts_with("direct,height=2"));
  }
  CHECK(first_layer.plan(device, "heuristic,cubes=3").starts_with("stem,cubes=3"));
}

TEST_CASE_FIXTURE(OnDry, "a forced conv plan that does not fit is refused with the reason") {
  const auto refused = [&](const std::string& part, const Layer& layer,
                           const std::string& strategy) {
    check_error(ErrorKind::InvalidArgument, part,
                [&] { static_cast<void>(layer.plan(device, strategy)); });
  };
  refused("does not fit a conv of f16 from 128 to 128 channels with 9 taps on sm_90a: matmul takes "
          "a filter of one tap",
          middle_layer, "matmul");
  refused("no room for the input under a patch", {224, 3, 64, 7, 4}, "stem");
  refused("1 to 16 input channels", middle_layer, "direct");
  refused("stem takes one group", depthwise_layer, "stem");
  refused("beyond what an im2col load takes", {224, 8, 64, 3, 9}, "im2col");
  refused("f32 only with tf32", {28, 8, 8, 3, 1, 1, f32}, "im2col");
  refused("none of the matmul's knobs", depthwise_layer, "direct,m=64");
  refused("the sums of that patch do not fit", depthwise_layer, "direct,height=4,width=4,lanes=8");
  refused("only direct takes height", middle_layer, "im2col,height=2");
}

TEST_CASE_FIXTURE(OnDry, "conv refuses bad shapes and options with their values") {
  const auto refused = [&](const std::string& part, const Dims& x, const Dims& weights,
                           const ops::ConvOptions& options = {}) {
    check_error(ErrorKind::InvalidArgument, part, [&] {
      static_cast<void>(
          ops::conv(stream, stream.empty(f32, x), stream.empty(f32, weights), options));
    });
  };
  const Dims x{2, 4, 5, 6};
  const Dims weights{6, 4, 3, 3};
  refused("3 groups do not divide the input's 4 channels", x, weights, {.groups = 3});
  refused("the 6 output channels of the weights f32 [6, 1, 3, 3] into 4 groups", x, {6, 1, 3, 3},
          {.groups = 4});
  refused("take 4 channels, and the input has 2 in each of 2 groups", x, weights, {.groups = 2});
  refused("cannot take 0 groups", x, weights, {.groups = 0});
  refused(
      "a filter of 3 with a dilation of 4 is larger than the padded input's 8 along spatial axis 1",
      x, weights, {.padding = {1}, .dilation = {1, 4}});
  refused("a stride of [1, 0]; make each number from 1 to 1048576", x, weights, {.stride = {1, 0}});
  refused("a padding_after of [-1]", x, weights, {.padding_after = Dims{-1}});
  refused("a dilation of [1, 1, 1] for 2 spatial axes", x, weights, {.dilation = {1, 1, 1}});
  refused("f32 [5] as the bias for 6 output channels", x, weights,
          {.bias = stream.empty(f32, {5})});
  refused("the residual of conv, f32 [2, 6, 3, 3], does not broadcast to the result's [2, 6, 3, 4]",
          x, weights, {.residual = stream.empty(f32, {2, 6, 3, 3})});
  refused("a beta of 2 and no residual", x, weights, {.beta = 2});
  refused("the input needs 4 axes too", {4, 5, 6}, weights);
  refused("give them 1 to 3 spatial axes", {2, 4}, {6, 4});
  refused("whose filter is empty", x, {6, 4, 0, 3});

  const Tensor image = stream.empty(f32, {1, 4, 5});
  check_error(ErrorKind::InvalidArgument, "their dtypes differ",
              [&] { ops::conv(stream, image, stream.empty(f16, {4, 4, 1}), image); });
  check_error(ErrorKind::InvalidArgument, "overlaps its input",
              [&] { ops::conv(stream, image, stream.empty(f32, {4, 4, 1}), image); });
  const ops::ConvWeights last(stream, stream.empty(f32, {4, 4, 4}), channels_last);
  check_error(ErrorKind::InvalidArgument,
              "channels first, and its weights were prepared with channels last",
              [&] { static_cast<void>(ops::conv(stream, image, last)); });
}

TEST_CASE_FIXTURE(OnDry, "a conv gathers along an axis that is too long for TMA") {
  const std::vector operands{stream.empty(f16, {64}).broadcast_to({1, 3'000'000'000, 64}),
                             stream.empty(f16, {64, 3, 64})};
  CHECK(ops::find_operation("conv")
            .describe(device, operands, {.options = {{"stride", 8}, {"layout", "nhwc"}}})
            .starts_with("gather"));
}

TEST_CASE_FIXTURE(OnDry, "a conv's result has its channels where its input has") {
  const Tensor weights = stream.empty(f32, {6, 4, 3, 3});
  CHECK(ops::conv(stream, stream.empty(f32, {2, 4, 5, 5}), weights).is_contiguous());
  const Tensor interleaved = stream.empty(f32, {2, 5, 5, 4}).permute({0, 3, 1, 2});
  CHECK(ops::conv(stream, interleaved, weights).strides() == Dims{54, 1, 18, 6});
  const Tensor planes = stream.empty(f32, {2, 4, 5, 5}).permute({0, 2, 3, 1});
  CHECK(ops::conv(stream, planes, weights.permute({0, 2, 3, 1}), {.layout = channels_last})
            .strides() == Dims{54, 3, 1, 9});
  const Tensor grey = stream.empty(f32, {2, 5, 5, 1}).permute({0, 3, 1, 2});
  CHECK(ops::conv(stream, grey, stream.empty(f32, {6, 1, 3, 3})).is_contiguous());
}

TEST_CASE("a conv takes no more scratch memory than the manual says") {
  const auto run_with = [](std::size_t scratch, const Layer& layer, const char* name = "dry") {
    const Stream stream = Device::open(name).stream();
    const std::vector<Tensor> operands = layer.operands(stream);
    const ops::ConvWeights weights(stream, operands[1], channels_last);
    const std::int64_t side = layer.side / layer.stride;
    const Tensor out = stream.empty(f16, {64, side, side, layer.outputs});
    stream.device().set_memory_limit(stream.device().bytes_in_use() + scratch);
    ops::conv(stream, operands[0], weights, out, layer.options());
  };
  for (const Layer& layer : {first_layer, middle_layer, pointwise_layer, depthwise_layer}) {
    CHECK_NOTHROW(run_with(0, layer));
  }
  CHECK_NOTHROW(run_with(0, middle_layer, "dry:sm_80"));
  // Only the input is repacked.
  const Layer ragged{28, 100, 128, 3};
  CHECK_NOTHROW(run_with(64UL * 28 * 28 * 104 * 2, ragged));
  CHECK_NOTHROW(run_with(64UL * 28 * 28 * 104 * 2, {28, 100, 512, 1}, "dry:sm_80"));
  CHECK_NOTHROW(run_with(64UL * 28 * 28 * 40 * 2, {28, 35, 128, 3, 1, 1, bf16}, "dry:sm_75"));
  check_error(ErrorKind::OutOfMemory, "limit", [&] { run_with(0, ragged); });
}

TEST_CASE("no default conv plan for Hopper spills or draws a note from the assembler") {
  for (const Layer& layer : {first_layer, middle_layer, depthwise_layer,
                             Layer{56, 128, 128, 3, 1, 32}, Layer{28, 128, 128, 3, 1, 1, f32}}) {
    const Stream stream = Device::open("dry").stream();
    const std::vector<Tensor> operands = layer.operands(stream);
    ops::ConvOptions options = layer.options();
    options.bias = stream.empty(layer.dtype, {layer.outputs});
    options.activation = ops::Activation::Relu;
    const std::size_t earlier = stream.device().kernels().size();
    static_cast<void>(ops::conv(stream, operands[0], operands[1], options));
    const std::vector<CompiledKernel> kernels = stream.device().kernels();
    CHECK(kernels.size() > earlier);
    for (const CompiledKernel& kernel : std::span(kernels).subspan(earlier)) {
      const testing::Verdict verdict = testing::fits(kernel, {});
      CHECK_MESSAGE(verdict, layer.inputs, " channels: ", verdict.failure);
    }
  }
}

} // namespace
} // namespace kiln::test
