// Each element of the result is one loop over the weights of its channel.
#include "tests/kernels/conv_oracle.hpp"

#include <numeric>
#include <random>

namespace kiln::test {
namespace {

std::int64_t size_of_shape(const Dims& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
}

std::array<std::int64_t, 4> coordinates(std::int64_t i, const Dims& shape) {
  return {i / shape[3] / shape[2] / shape[1], i / shape[3] / shape[2] % shape[1],
          i / shape[3] % shape[2], i % shape[3]};
}

std::int64_t along(const Dims& setting, int axis) {
  return setting[setting.size() == 1 ? 0 : axis];
}

} // namespace

Block Block::small_integers(const Dims& shape, int seed) {
  std::mt19937 random(seed);
  return {shape,
          tabulate(size_of_shape(shape), [&](auto) { return static_cast<int>(random() % 5) - 2; })};
}

Block convolved(const Block& x, const Block& weights, const ops::ConvOptions& options) {
  const auto extent = [&](int axis) {
    const std::int64_t padding =
        along(options.padding, axis) + along(options.padding_after.value_or(options.padding), axis);
    const std::int64_t reach = (weights.shape[axis + 1] - 1) * along(options.dilation, axis);
    return ((x.shape[axis + 1] + padding - reach - 1) / along(options.stride, axis)) + 1;
  };
  const auto source = [&](int axis, std::int64_t output, std::int64_t tap) {
    return (output * along(options.stride, axis)) + (tap * along(options.dilation, axis)) -
           along(options.padding, axis);
  };
  const Dims shape{x.shape[0], extent(0), extent(1), weights.shape[0]};
  const std::int64_t taps = weights.shape[1] * weights.shape[2];
  const std::int64_t inputs = weights.shape[3];
  return {shape, tabulate(size_of_shape(shape), [&](std::int64_t i) {
            const auto [image, down, across, output] = coordinates(i, shape);
            const std::int64_t group = output / (shape[3] / options.groups);
            Real sum = 0;
            for (std::int64_t tap = 0; tap < taps; ++tap) {
              const std::int64_t row = source(0, down, tap / weights.shape[2]);
              const std::int64_t column = source(1, across, tap % weights.shape[2]);
              if (row >= 0 && row < x.shape[1] && column >= 0 && column < x.shape[2]) {
                const std::int64_t pixel = (((image * x.shape[1]) + row) * x.shape[2]) + column;
                const Real* first = &x.values[(pixel * x.shape[3]) + (group * inputs)];
                sum = std::inner_product(first, first + inputs,
                                         &weights.values[((output * taps) + tap) * inputs], sum);
              }
            }
            return sum;
          })};
}

} // namespace kiln::test
