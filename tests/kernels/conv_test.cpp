// The convolution's routines, epilogue and prepared weights. Small integers make every result
// exact.
#include "tests/kernels/conv_oracle.hpp"
#include "tests/support/fixtures.hpp"

#include <cmath>

namespace kiln::test {
namespace {

struct Convolving : OnDevice {
  static constexpr ops::ConvLayout channels_last = ops::ConvLayout::ChannelsLast;

  [[nodiscard]] Tensor tensor_of(const Block& block, StorageType dtype = f16) const {
    return upload(block.values, dtype).reshape(block.shape);
  }

  [[nodiscard]] Tensor filled(const Dims& shape, Real value = 1, StorageType dtype = f32) const {
    return ops::copy(stream, upload({value}, dtype).broadcast_to(shape));
  }

  /// The same shape, with the channels first in memory.
  [[nodiscard]] Tensor in_planes(const Tensor& tensor) const {
    return ops::copy(stream, tensor.permute({0, 3, 1, 2})).permute({0, 2, 3, 1});
  }

  void agrees(const Block& x, const Block& weights, ops::ConvOptions options,
              const std::vector<std::string>& strategies) const {
    const Block expected = convolved(x, weights, options);
    options.layout = channels_last;
    for (const std::string& strategy : available(strategies)) {
      INFO(strategy);
      options.strategy = strategy;
      const Tensor y = ops::conv(stream, tensor_of(x), tensor_of(weights), options);
      CHECK(y.shape() == expected.shape);
      check(y, expected.values, {.absolute = 0.1});
    }
  }
};

TEST_CASE_FIXTURE(Convolving, "each group of a conv sums its own channels") {
  check(ops::conv(stream, upload({1, 2, 3, 4}, f32).reshape({1, 4, 1, 1}), filled({6, 2, 1, 1}),
                  {.groups = 2}),
        {3, 3, 3, 7, 7, 7});
}

TEST_CASE_FIXTURE(Convolving, "a filter that moves by its width leaves the last columns out") {
  for (const std::int64_t channels : {3, 16}) {
    agrees(Block::small_integers({2, 9, 14, channels}, 1),
           Block::small_integers({20, 3, 4, channels}, 2), {.stride = {2, 4}, .padding = {1, 0}},
           {"heuristic", "im2col", "im2col,splits=2"});
  }
}

TEST_CASE_FIXTURE(Convolving, "groups of 8 and 16 channels each sum their own" *
                                  doctest::test_suite("by architecture")) {
  if (lacks(Feature::AsyncCopies)) {
    return;
  }
  agrees(Block::small_integers({2, 7, 35, 72}, 1), Block::small_integers({72, 3, 3, 8}, 2),
         {.padding = {1}, .groups = 9}, {"groups"});
  agrees(Block::small_integers({3, 18, 9, 80}, 1), Block::small_integers({80, 3, 2, 16}, 2),
         {.padding = {2, 0}, .dilation = {1, 2}, .groups = 5}, {"groups"});
  agrees(Block::small_integers({1, 1, 300, 16}, 1), Block::small_integers({16, 1, 5, 8}, 2),
         {.stride = {1, 2}, .groups = 2}, {"groups"});
  // The last slots of a round stand for no tap, and a NaN stays in its group and its windows.
  const Tensor x = upload(tabulate(80, [](auto i) { return i == 72 ? not_a_number : 1; }), f16);
  const Tensor y = ops::conv(stream, x.reshape({1, 5, 16}), filled({16, 3, 8}, 1, f16),
                             {.groups = 2, .layout = channels_last, .strategy = "groups"});
  check(y, tabulate(48, [](auto i) { return i >= 40 ? not_a_number : 24; }));
}

TEST_CASE_FIXTURE(Convolving, "a conv of tf32x3 keeps the low bits in each group") {
  // One tap of one channel of each group is not 0.
  const Tensor weights = upload(
      tabulate(std::int64_t{384} * 72, [](auto i) { return i % 72 == 35 ? 1 + 0x1p-12 : 0; }), f32);
  const Tensor x = upload(tabulate(48, [](auto i) { return i < 24 ? 1 : 1 + 0x1p-21; }), f32);
  const Tensor y =
      ops::conv(stream, x.broadcast_to({1, 194, 48}), weights.reshape({384, 3, 24}),
                {.groups = 2, .layout = channels_last, .precision = ops::Precision::Tf32x3});
  check(y, tabulate(y.size(), [](auto i) { return 1 + 0x1p-12 + (i % 384 < 192 ? 0 : 0x1p-21); }));
}

TEST_CASE_FIXTURE(Convolving, "a conv of tf32x3 takes groups of an odd number of channels") {
  const Tensor y = ops::conv(stream, filled({1, 18, 200}), filled({384, 9, 8}),
                             {.groups = 2, .precision = ops::Precision::Tf32x3});
  check(y, Values(std::size_t{384} * 193, 72));
}

TEST_CASE_FIXTURE(Convolving, "a first layer in f64 keeps every bit") {
  const Tensor y =
      ops::conv(stream, filled({1, 3, 20, 20}, 1 + 0x1p-40, f64), filled({64, 3, 7, 7}, 1, f64));
  check(y, Values(std::size_t{64} * 14 * 14, 147 * (1 + 0x1p-40)));
}

TEST_CASE_FIXTURE(Convolving, "each channel of a dilated conv gets its bias once") {
  for (const char* strategy : {"", "fma,splits=2"}) {
    const Tensor y = ops::conv(
        stream, filled({2, 2, 5, 5}), filled({3, 2, 3, 3}, 0),
        {.padding = {1}, .dilation = {2}, .bias = upload({10, 20, 30}, f32), .strategy = strategy});
    CHECK(y.shape() == Dims{2, 3, 3, 3});
    check(y, tabulate(54, [](auto i) { return 10 * (1 + (i / 9 % 3)); }));
  }
}

TEST_CASE_FIXTURE(Convolving,
                  "every routine of conv follows a window that differs along each axis" *
                      doctest::test_suite("by architecture")) {
  agrees(Block::small_integers({3, 11, 12, 3}, 1), Block::small_integers({10, 2, 5, 3}, 2),
         {.stride = {1, 2}, .padding = {2, 1}, .padding_after = Dims{0, 3}, .dilation = {3, 1}},
         {"im2col", "stem", "gather", "fma", "direct", "panels", "general"});
}

TEST_CASE_FIXTURE(Convolving, "conv takes several tiles, steps and splits of aligned channels") {
  agrees(Block::small_integers({3, 7, 7, 72}, 1), Block::small_integers({72, 3, 2, 72}, 2),
         {.padding = {1}},
         {"im2col,m=64,n=64,cluster=2", "im2col,m=192,splits=3", "gather,splits=2",
          "panels,m=48,splits=2"});
}

TEST_CASE_FIXTURE(Convolving, "the cpu takes small groups whose channels make no whole vectors") {
  const Block x = Block::small_integers({2, 5, 11, 44}, 1);
  on_each_cpu([&] {
    agrees(x, Block::small_integers({44, 3, 3, 1}, 2), {.padding = {1}, .groups = 44},
           {"channels"});
    agrees(x, Block::small_integers({44, 2, 5, 4}, 2),
           {.stride = {1, 2}, .padding = {0, 3}, .dilation = {2, 1}, .groups = 11},
           {"channels", "panels"});
    agrees(Block::small_integers({1, 4, 4, 17}, 1), Block::small_integers({17, 3, 3, 1}, 2),
           {.groups = 17}, {"channels"});
    agrees(Block::small_integers({1, 2, 3, 264}, 1), Block::small_integers({264, 1, 2, 2}, 2),
           {.groups = 132}, {"channels"});
  });
}

TEST_CASE_FIXTURE(Convolving, "the cpu takes a row of taps that is cut by padding and by steps") {
  const Block x = Block::small_integers({1, 5, 6, 61}, 1);
  const Block weights = Block::small_integers({5, 3, 3, 61}, 2);
  ops::ConvOptions options{
      .stride = {2}, .padding = {1, 4}, .layout = channels_last, .out_dtype = f32};
  const Block expected = convolved(x, weights, options);
  on_each_cpu([&] {
    options.strategy = "panels";
    const Tensor given = tensor_of(x, bf16);
    const Tensor filters = tensor_of(weights, bf16);
    check(ops::conv(stream, given, filters, options), expected.values, {.absolute = 0.1});
    check(ops::conv(stream, in_planes(given), ops::ConvWeights(stream, filters, channels_last),
                    options),
          expected.values, {.absolute = 0.1});
  });
}

TEST_CASE_FIXTURE(Convolving, "a depthwise conv takes patches that cross the edges") {
  const Block x = Block::small_integers({2, 7, 9, 12}, 1);
  agrees(x, Block::small_integers({12, 3, 3, 1}, 2), {.padding = {1}, .groups = 12}, {""});
  agrees(x, Block::small_integers({18, 4, 1, 2}, 2), {.stride = {2}, .groups = 6}, {""});
  agrees(x, Block::small_integers({12, 1, 8, 4}, 2), {.groups = 3}, {""});
}

TEST_CASE_FIXTURE(Convolving, "a NaN reaches only the results whose windows and groups hold it") {
  Block x = Block::small_integers({1, 9, 10, 3}, 1);
  x.values[(((4 * 10) + 5) * 3) + 1] = NAN;
  agrees(x, Block::small_integers({8, 3, 3, 3}, 2), {.stride = {2}}, {"stem", "gather", "panels"});
  x = Block::small_integers({1, 4, 4, 48}, 1);
  x.values[(5 * 48) + 24] = NAN;
  agrees(x, Block::small_integers({16, 2, 2, 24}, 2), {.groups = 2},
         {"im2col", "gather", "panels"});
}

TEST_CASE_FIXTURE(Convolving,
                  "every routine of conv applies the whole epilogue, in order and once") {
  const Block x = Block::small_integers({2, 5, 7, 16}, 1);
  const Block weights = Block::small_integers({24, 1, 1, 16}, 2);
  const Block sums = convolved(x, weights, {});
  const Block residual = Block::small_integers(sums.shape, 3);
  const Block scale = Block::small_integers({24}, 4);
  const Block bias = Block::small_integers({24}, 5);
  const Block by_image = Block::small_integers({2, 1, 1, 24}, 6);
  const Values expected = tabulate(std::ssize(sums.values), [&](auto i) {
    const Real shifted = (0.5 * scale.values[i % 24] * sums.values[i]) + (2 * residual.values[i]) +
                         bias.values[i % 24];
    return std::max<Real>(shifted, 0) - by_image.values[(i / 840 * 24) + (i % 24)];
  });
  for (const std::string& strategy :
       available({"im2col", "gather", "matmul", "stem", "direct", "panels", "general"})) {
    INFO(strategy);
    const Tensor out = strategy == "im2col" ? in_planes(tensor_of(residual)) : tensor_of(residual);
    ops::conv(stream, tensor_of(x), tensor_of(weights), out,
              {.layout = channels_last,
               .alpha = 0.5,
               .scales = {tensor_of(scale, f32)},
               .beta = 2,
               .residual = out,
               .bias = tensor_of(bias),
               .activation = ops::Activation::Relu,
               .function = [](const Float& y, const Float& shift) { return y - widen(shift); },
               .operands = {tensor_of(by_image)},
               .strategy = strategy});
    check(out, expected, {.absolute = 0.1});
  }
}

TEST_CASE_FIXTURE(Convolving, "conv takes channels first in memory, and its result follows") {
  const Block x = Block::small_integers({2, 9, 9, 24}, 1);
  const Block weights = Block::small_integers({20, 3, 3, 24}, 2);
  const Tensor y = ops::conv(stream, in_planes(tensor_of(x)), in_planes(tensor_of(weights)),
                             {.padding = {1}, .layout = channels_last});
  CHECK(y.permute({0, 3, 1, 2}).is_contiguous());
  check(y, convolved(x, weights, {.padding = {1}}).values, {.absolute = 0.1});
}

TEST_CASE_FIXTURE(Convolving, "prepared weights are a copy, and suit every routine") {
  const Block x = Block::small_integers({2, 9, 9, 3}, 1);
  const Block weights = Block::small_integers({24, 3, 3, 3}, 2);
  const Tensor given = in_planes(tensor_of(weights));
  ops::ConvOptions options{.padding = {1}, .layout = channels_last};
  const ops::ConvWeights prepared(stream, given, channels_last);
  ops::copy(stream, filled(weights.shape, 9, f16), given);
  check(prepared.tensor(), weights.values, {.absolute = 0.1});
  const Values expected = convolved(x, weights, options).values;
  for (const std::string& strategy : available({"stem", "im2col", "gather", "fma", "panels"})) {
    INFO(strategy);
    options.strategy = strategy;
    check(ops::conv(stream, tensor_of(x), prepared, options), expected, {.absolute = 0.1});
  }
}

TEST_CASE_FIXTURE(Convolving, "a pointwise conv takes the padding of prepared weights as zeros") {
  const Block x = Block::small_integers({1, 9, 15, 38}, 1);
  const Block weights = Block::small_integers({260, 1, 1, 19}, 2);
  const ops::ConvWeights prepared(stream, tensor_of(weights), channels_last);
  const ops::ConvOptions options{.groups = 2, .layout = channels_last, .strategy = "matmul"};
  for (const Tensor& input : {tensor_of(x), in_planes(tensor_of(x))}) {
    check(ops::conv(stream, input, prepared, options), convolved(x, weights, options).values,
          {.absolute = 0.1});
  }
  const Block pixel = Block::small_integers({1, 1, 1, 38}, 3);
  check(ops::conv(stream, tensor_of(pixel), prepared, options),
        convolved(pixel, weights, options).values, {.absolute = 0.1});
}

TEST_CASE_FIXTURE(Convolving, "the stem of a conv takes many patches and slices in turn") {
  agrees(Block::small_integers({140, 2, 3, 5}, 1), Block::small_integers({66, 1, 2, 5}, 2), {},
         {"stem,cubes=1"});
}

TEST_CASE_FIXTURE(Convolving, "a conv of nothing is empty, or is its bias") {
  for (const std::string& strategy :
       available({"", "im2col", "stem", "gather", "direct", "panels", "general"})) {
    CHECK(ops::conv(stream, filled({0, 8, 5, 5}, 1, f16), filled({4, 8, 3, 3}, 1, f16),
                    {.strategy = strategy})
              .shape() == Dims{0, 4, 3, 3});
  }
  CHECK(ops::conv(stream, filled({2, 3, 5}), filled({0, 3, 1})).shape() == Dims{2, 0, 5});
  const Tensor bias = upload({1, 2}, f32);
  check(ops::conv(stream, filled({1, 0, 4}), filled({2, 0, 3}), {.bias = bias}), {1, 1, 2, 2});
  check(ops::conv(stream, filled({1, 3, 0}), filled({2, 3, 1}), {.padding = {1}, .bias = bias}),
        {1, 1, 2, 2});
}

TEST_CASE_FIXTURE(Convolving, "the largest stride, padding and dilation of conv overflow nothing") {
  constexpr std::int64_t most = 1 << 20;
  const Tensor x = filled({1, 1, 2, 4096});
  for (const char* strategy : {"direct", "fma"}) {
    check(ops::conv(
              stream, x, filled({1, 1, 3, 1}),
              {.stride = {most}, .padding = {most, 0}, .dilation = {most}, .strategy = strategy}),
          {1});
  }
}

} // namespace
} // namespace kiln::test
