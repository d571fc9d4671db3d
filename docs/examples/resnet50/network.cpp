// Prepares the network's weights once, and queues its forward pass.
#include "network.hpp"

#include "pooling.hpp"

#include <kiln/kernels/map.hpp>
#include <kiln/kernels/matmul.hpp>

#include <array>
#include <cmath>

namespace resnet {

using namespace kiln;

namespace {

constexpr std::array blocks_by_stage{3, 4, 6, 3};
constexpr std::int64_t expansion = 4;
constexpr std::int64_t colours = 3;
constexpr std::int64_t classes = 1000;
constexpr float epsilon = 1e-5F;
/// These keep the sums of 16 blocks near 1, as training would.
constexpr double branch_gain = 0.3;
constexpr double projection_gain = 0.7;

struct LayerShape {
  std::int64_t inputs;
  std::int64_t outputs;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  /// The mean of the batch norm's weights.
  double gain = 1;
  ops::Activation activation = ops::Activation::Relu;
};

Tensor upload_halves(const Stream& stream, const std::vector<float>& values, const Dims& shape) {
  return ops::cast(stream, stream.upload(values, shape), f16);
}

/// With the variance that a ReLU's loss calls for.
std::vector<float> draw_weights(Draws& draws, std::int64_t outputs, std::int64_t depth) {
  const double limit = std::sqrt(6 / static_cast<double>(depth));
  return draws.uniform(outputs * depth, -limit, limit);
}

Layer draw_layer(const Workshop& workshop, const LayerShape& shape) {
  const auto& [stream, draws, strategy] = workshop;
  const std::int64_t depth = shape.taps * shape.taps * shape.inputs;
  std::vector weights = draw_weights(draws, shape.outputs, depth);
  const std::vector gamma = draws.uniform(shape.outputs, 0.7 * shape.gain, 1.3 * shape.gain);
  const std::vector beta = draws.uniform(shape.outputs, -0.2, 0.2);
  const std::vector mean = draws.uniform(shape.outputs, -0.3, 0.3);
  const std::vector variance = draws.uniform(shape.outputs, 0.6, 1.6);

  // For inference, a batch norm only scales and shifts each channel.
  std::vector<float> bias(shape.outputs);
  for (std::int64_t channel = 0; channel < shape.outputs; ++channel) {
    const float scale = gamma[channel] / std::sqrt(variance[channel] + epsilon);
    bias[channel] = beta[channel] - (mean[channel] * scale);
    for (float& weight : std::span(weights).subspan(channel * depth, depth)) {
      weight *= scale;
    }
  }

  const ops::ConvOptions options{.stride = {shape.stride},
                                 .padding = {shape.taps / 2},
                                 .layout = ops::ConvLayout::ChannelsLast,
                                 .bias = upload_halves(stream, bias, {shape.outputs}),
                                 .activation = shape.activation,
                                 .strategy = strategy};
  const Dims filters{shape.outputs, shape.taps, shape.taps, shape.inputs};
  return {options,
          ops::ConvWeights(stream, upload_halves(stream, weights, filters), options.layout)};
}

Bottleneck draw_block(const Workshop& workshop, std::int64_t inputs, std::int64_t width,
                      std::int64_t stride) {
  const std::int64_t outputs = expansion * width;
  Bottleneck block{
      draw_layer(workshop, {.inputs = inputs, .outputs = width}),
      draw_layer(workshop, {.inputs = width, .outputs = width, .taps = 3, .stride = stride}),
      draw_layer(workshop, {.inputs = width, .outputs = outputs, .gain = branch_gain}),
      std::nullopt};
  if (inputs != outputs) {
    block.projection = draw_layer(workshop, {.inputs = inputs,
                                             .outputs = outputs,
                                             .stride = stride,
                                             .gain = projection_gain,
                                             .activation = ops::Activation::None});
  }
  return block;
}

} // namespace

Tensor Layer::operator()(const Stream& stream, const Tensor& x,
                         const std::optional<Tensor>& residual) const {
  ops::ConvOptions whole = options;
  whole.residual = residual;
  return ops::conv(stream, x, weights, whole);
}

Tensor Bottleneck::operator()(const Stream& stream, const Tensor& x) const {
  const Tensor shortcut = projection ? (*projection)(stream, x) : x;
  return widen(stream, filter(stream, narrow(stream, x)), shortcut);
}

Tensor Network::operator()(const Stream& stream, const Tensor& images) const {
  Tensor x = max_pool(stream, stem(stream, images));
  for (const Bottleneck& block : blocks) {
    x = block(stream, x);
  }
  return ops::matmul(stream, average_pool(stream, x), classifier.transpose(),
                     {.bias = classifier_bias, .strategy = strategy});
}

Network draw_network(const Workshop& workshop, std::int64_t width) {
  const auto& [stream, draws, strategy] = workshop;
  const Layer stem =
      draw_layer(workshop, {.inputs = colours, .outputs = width, .taps = 7, .stride = 2});
  std::vector<Bottleneck> blocks;
  std::int64_t channels = width;
  for (std::size_t stage = 0; stage < blocks_by_stage.size(); ++stage) {
    for (int block = 0; block < blocks_by_stage[stage]; ++block) {
      const std::int64_t stride = stage > 0 && block == 0 ? 2 : 1;
      blocks.push_back(draw_block(workshop, channels, width << stage, stride));
      channels = expansion * (width << stage);
    }
  }
  return {stem, blocks,
          upload_halves(stream, draw_weights(draws, classes, channels), {classes, channels}),
          upload_halves(stream, draws.uniform(classes, -1, 1), {classes}), strategy};
}

Tensor draw_images(const Workshop& workshop, std::int64_t count, std::int64_t size) {
  const std::int64_t each = size * size * colours;
  const std::vector backgrounds = workshop.draws.uniform(count * colours, -2, 2);
  std::vector values = workshop.draws.uniform(count * each, -1, 1);
  for (std::int64_t i = 0; i < count * each; ++i) {
    values[i] += backgrounds[(i / each * colours) + (i % colours)];
  }
  return upload_halves(workshop.stream, values, {count, size, size, colours});
}

} // namespace resnet
