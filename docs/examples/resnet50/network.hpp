// ResNet-50 for inference, in f16 with the channels last.
#pragma once

#include "draws.hpp"

#include <kiln/kernels/conv.hpp>

#include <optional>
#include <string>
#include <vector>

namespace resnet {

/// What the parts of a network are made with.
struct Workshop {
  const kiln::Stream& stream;
  Draws& draws;
  /// Of every convolution, and of the classifier: "autotune", or empty for the default.
  std::string strategy;
};

/// A convolution with its batch norm folded in. The residual and the activation share its kernel.
struct Layer {
  kiln::ops::ConvOptions options;
  kiln::ops::ConvWeights weights;

  [[nodiscard]] kiln::Tensor operator()(const kiln::Stream& stream, const kiln::Tensor& x,
                                        const std::optional<kiln::Tensor>& residual = {}) const;
};

struct Bottleneck {
  Layer narrow;
  Layer filter;
  Layer widen;
  /// Only the first block of a stage changes the shape, and so has one.
  std::optional<Layer> projection;

  [[nodiscard]] kiln::Tensor operator()(const kiln::Stream& stream, const kiln::Tensor& x) const;
};

struct Network {
  Layer stem;
  std::vector<Bottleneck> blocks;
  /// [classes, features], and [classes].
  kiln::Tensor classifier;
  kiln::Tensor classifier_bias;
  std::string strategy;

  /// Queues the forward pass of [images, rows, columns, 3], and gives [images, classes].
  [[nodiscard]] kiln::Tensor operator()(const kiln::Stream& stream,
                                        const kiln::Tensor& images) const;
};

/// The stem has `width` channels, which is 64 in ResNet-50 itself.
Network draw_network(const Workshop& workshop, std::int64_t width);

/// Noise, on a background whose colour is each image's own.
kiln::Tensor draw_images(const Workshop& workshop, std::int64_t count, std::int64_t size);

} // namespace resnet
