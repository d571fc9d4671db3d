// A bundle that was built from one small call of each operation serves random calls of any size, on
// a GPU of another size. A strict dry device throws if it does not.
#include "tests/runtime/bundle/fixture.hpp"
#include "tests/support/random_views.hpp"

#include <set>

namespace kiln::test {
namespace {

/// Makes calls with random views. Without dice, each is on one small dense shape.
class Caller {
public:
  Caller(Stream stream, StorageType dtype, RandomViews* dice)
      : stream_(std::move(stream)), dtype_(dtype), dice_(dice) {}

  void call_each() const {
    reduce();
    reduce_fused();
    reduce_through_hooks();
    map();
    normalize();
    scan();
    scan_fused();
  }

private:
  /// Far past the width of a 32-bit index. With more rows, a grid could run out of cubes.
  static constexpr int size_bits = 35;

  [[nodiscard]] Dims shape(int least_rank = 0) const {
    return dice_ != nullptr ? dice_->shape(size_bits, least_rank) : Dims{4, 8};
  }
  [[nodiscard]] Dims axes_of(const Dims& shape) const {
    return dice_ != nullptr ? dice_->axes_of(shape) : Dims{1};
  }
  [[nodiscard]] int axis_of(const Dims& shape) const {
    return dice_ != nullptr ? dice_->axis_of(shape) : 1;
  }
  [[nodiscard]] RandomViews::Allocate memory(StorageType dtype) const {
    return [this, dtype](std::int64_t count) { return stream_.empty(dtype, {count}); };
  }
  [[nodiscard]] Tensor input(const Dims& shape) const {
    return dice_ != nullptr ? dice_->input(shape, memory(dtype_)) : stream_.empty(dtype_, shape);
  }
  [[nodiscard]] Tensor output(const Dims& shape, StorageType dtype) const {
    return dice_ != nullptr ? dice_->view(shape, memory(dtype)) : stream_.empty(dtype, shape);
  }

  void reduce() const {
    const Tensor x = input(shape());
    const Dims axes = axes_of(x.shape());
    const Tensor sums = ops::sum(stream_, x, {.axes = axes});
    ops::sum(stream_, x, output(sums.shape(), sums.dtype()), {.axes = axes, .accumulate = true});
    static_cast<void>(ops::sum(stream_, x));
    static_cast<void>(ops::reduce(stream_, ReduceOp::Var, x, {.axes = axes, .keepdims = true}));
    if (x.size() > 0) {
      static_cast<void>(ops::argmax(stream_, x, {.axes = axes}));
    }
    const ReduceSteps<Float> squares{
        .identity = [](Scope& s, const ReduceDType&) { return s.constant(0, f32); },
        .prepare = [](const Number& value,
                      const Int&) { return cast(value, f32) * cast(value, f32); },
        .combine = [](const Float& a, const Float& b) { return a + b; },
        .finish = [](const Float& total, const Int&) { return sqrt(total); }};
    static_cast<void>(ops::reduce(stream_, squares, x, {.axes = axes}));
  }

  void reduce_fused() const {
    const Tensor a = input(shape());
    const Dims axes = axes_of(a.shape());
    const Dims kept = ops::sum(stream_, a, {.axes = axes}).shape();
    ops::reduce(
        stream_, ReduceOp::Sum,
        {.inputs = {a, 2.0F, input(a.shape())},
         .read = [](const Number& x, const Float& k,
                    const Number& y) { return cast(x, f32) - (k * cast(y, f32)); },
         .extras = {input(kept)},
         .write = [](const Float& sum, const Number& bias) { return sum + cast(bias, f32); }},
        output(kept, f32), {.axes = axes});
  }

  /// A user's hooks fix their own ranks and vectors.
  void reduce_through_hooks() const {
    Dims matrix = shape(2);
    while (matrix.size() != 2) {
      matrix = shape(2);
    }
    ops::reduce(stream_, ReduceOp::Sum, TensorArgs{}, input(matrix), output({matrix[0]}, f64),
                {.axes = {1}});
  }

  void map() const {
    const Tensor x = input(shape());
    static_cast<void>(ops::transpose(stream_, x));
    static_cast<void>(ops::cast(stream_, x, f64));
    const Tensor both = output(x.shape(), dtype_);
    ops::map(stream_, [](const Number& a, const Number& b) { return std::tuple{max(a, b), a < b}; },
             {x, both}, {both, output(x.shape(), boolean)});
    if (kind_of(dtype_) == Kind::Float) {
      ops::gelu(stream_, x, both);
    }
  }

  void normalize() const {
    if (kind_of(dtype_) != Kind::Float) {
      return;
    }
    const Tensor x = input(shape(1));
    const Tensor y = output(x.shape(), dtype_);
    ops::softmax(stream_, x, y, {.axis = axis_of(x.shape())});
    ops::softmax(stream_, y, y, {.axis = axis_of(x.shape())});
    ops::layer_norm(stream_, x, input({x.shape()[-1]}), output({x.shape()[-1]}, f32), y);
  }

  void scan() const {
    const Tensor x = input(shape(1));
    static_cast<void>(ops::cumsum(stream_, x, {.axis = axis_of(x.shape())}));
    static_cast<void>(ops::cumsum(stream_, x));
  }

  void scan_fused() const {
    const Tensor a = input(shape(1));
    ops::cumsum(stream_,
                {.inputs = {a, input(a.shape())},
                 .read = [](const Number& x, const Number& y) { return cast(max(x, y), f32); },
                 .extras = {input(a.shape())},
                 .write = [](const Float& sum, const Number& x) { return sum - cast(x, f32); }},
                {output(a.shape(), f32)}, {.axis = axis_of(a.shape())});
  }

  Stream stream_;
  StorageType dtype_;
  RandomViews* dice_;
};

TEST_CASE_FIXTURE(Workshop,
                  "the general plans cover every size, layout and number of multiprocessors") {
  constexpr int rounds = 120;
  RandomViews dice(2);
  for (const auto& [architecture, dtype, multiprocessors] :
       {std::tuple<const char*, StorageType, int>{"sm_90a", bf16, 114},
        {"sm_75", i8, 3},
        {"sm_86", f64, 500}}) {
    const BundleBuilder builder(uncached);
    Caller(builder.device(architecture).stream(), dtype, nullptr).call_each();
    builder.save(bundle);

    strict.target = Target::named(architecture);
    strict.target->multiprocessors = multiprocessors;
    const Device device = Device::open("dry", strict);
    for (int round = 0; round < rounds; ++round) {
      INFO(architecture, ", round ", round);
      REQUIRE_NOTHROW(Caller(device.stream(), dtype, &dice).call_each());
    }
    // Or the calls would prove little.
    const auto is_general = [](std::string_view name) { return name.ends_with("_general"); };
    CHECK(std::ranges::count_if(device.kernels(), is_general, &CompiledKernel::name) >
          std::ranges::count_if(bundle_info(bundle).kernels,
                                [&](const auto& kernel) { return is_general(kernel.name); }) *
              3 / 4);
  }
}

/// The names of the kernels that some calls take from the bundle, on a GPU of another size.
std::set<std::string> kernels_taken(DeviceOptions strict,
                                    const std::function<void(const Stream&)>& calls) {
  strict.target = Target::named("sm_90a");
  strict.target->multiprocessors = 114;
  const Device device = Device::open("dry", strict);
  calls(device.stream());
  std::set<std::string> names;
  for (const CompiledKernel& kernel : device.kernels()) {
    names.insert(kernel.name());
  }
  return names;
}

TEST_CASE_FIXTURE(Workshop, "a bundle of one matmul has the default plan of any aligned size") {
  const auto layer = [](const Stream& on, std::int64_t m, std::int64_t n, std::int64_t k) {
    static_cast<void>(ops::matmul(on, on.empty(bf16, {m, k}), on.empty(bf16, {n, k}).transpose(),
                                  {.addend = on.empty(bf16, {m, n}), .bias = on.empty(bf16, {n})}));
  };
  for (const std::int64_t first : {1, 100}) {
    build([&](const Stream& on) { layer(on, first, 768, 768); });
    const auto aligned = [&](const Stream& on) {
      RandomViews dice(3);
      for (int round = 0; round < 150; ++round) {
        const auto extent = [&](int bits) { return 1 + dice.below(2 << dice.below(bits)); };
        layer(on, round % 10 == 0 ? 1 : extent(13), 8 * extent(11), 8 * extent(11));
      }
    };
    CHECK(kernels_taken(strict, aligned) == std::set<std::string>{"matmul_finish", "matmul_wgmma"});
  }
  CHECK(kernels_taken(strict, [&](const Stream& on) { layer(on, 999, 999, 999); }) ==
        std::set<std::string>{"matmul_mma_general"});
}

TEST_CASE_FIXTURE(Workshop, "a bundle of tf32x3 for a few rows takes many on the tensor cores") {
  const auto layer = [](const Stream& on, std::int64_t m) {
    static_cast<void>(ops::matmul(on, on.empty(f32, {m, 256}),
                                  on.empty(f32, {256, 256}).transpose(),
                                  {.precision = ops::Precision::Tf32x3}));
  };
  build([&](const Stream& on) { layer(on, 8); });
  CHECK(kernels_taken(strict, [&](const Stream& on) { layer(on, 1000); }).contains("matmul_wgmma"));
}

/// A convolution whose padding keeps the size of its images.
struct ConvLayer {
  void operator()(const Stream& on, std::int64_t images, std::int64_t height,
                  std::int64_t width) const {
    const auto tensor = [&](std::int64_t count, std::int64_t rows, std::int64_t columns,
                            std::int64_t channels) {
      return on.empty(dtype, layout == ops::ConvLayout::ChannelsLast
                                 ? Dims{count, rows, columns, channels}
                                 : Dims{count, channels, rows, columns});
    };
    ops::ConvOptions options{
        .padding = {filter / 2}, .groups = groups, .layout = layout, .precision = precision};
    if (is_fused) {
      options.bias = on.empty(dtype, {outputs});
      options.scales = {on.empty(f32, {outputs})};
      options.residual = tensor(images, height, width, outputs);
    }
    static_cast<void>(ops::conv(on, tensor(images, height, width, inputs),
                                tensor(outputs, filter, filter, inputs / groups), options));
  }

  std::int64_t inputs;
  std::int64_t outputs;
  std::int64_t filter;
  ops::ConvLayout layout = ops::ConvLayout::ChannelsLast;
  std::int64_t groups = 1;
  bool is_fused = false;
  StorageType dtype = f16;
  ops::Precision precision = ops::Precision::Full;
};

TEST_CASE_FIXTURE(Workshop, "a bundle of one convolution has the default plan of other images") {
  using enum ops::ConvLayout;
  const std::vector<ConvLayer> layers{
      {64, 128, 3},
      {64, 64, 3, ChannelsFirst},
      {64, 64, 3, ChannelsFirst, 1, true},
      {32, 32, 1},
      {64, 64, 1, ChannelsFirst},
      {3, 32, 3},
      {64, 64, 3, ChannelsLast, 64, true},
      {64, 64, 3, ChannelsFirst, 64},
      {128, 128, 3, ChannelsLast, 16},
      {32, 256, 3, ChannelsLast, 1, false, f32},
      {32, 256, 3, ChannelsLast, 1, false, f32, ops::Precision::Tf32x3}};
  RandomViews dice(4);
  for (int number = 0; const ConvLayer& layer : layers) {
    INFO("layer ", number++);
    build([&](const Stream& on) { layer(on, number % 3 == 0 ? 8 : 1, 28, 28); });
    const auto others = [&](const Stream& on) {
      for (const std::int64_t images : {1, 3, 8, 200}) {
        for (const std::int64_t side : {2, 7, 14, 56}) {
          layer(on, images, side, side);
        }
        for (int round = 0; round < 10; ++round) {
          layer(on, images, 5 + dice.below(100), 5 + dice.below(100));
        }
      }
    };
    for (const std::string& name : kernels_taken(strict, others)) {
      CHECK_MESSAGE(!name.ends_with("_general"), name);
    }
  }
}

TEST_CASE_FIXTURE(Workshop, "a bundle of one small convolution of f32 keeps its routine") {
  for (const auto& [precision, routine] :
       {std::pair{ops::Precision::Full, "conv_fma"}, {ops::Precision::Tf32x3, "conv_im2col"}}) {
    const auto layer = [&](const Stream& on, std::int64_t images) {
      static_cast<void>(ops::conv(
          on, on.empty(f32, {images, 7, 7, 32}), on.empty(f32, {192, 3, 3, 32}),
          {.padding = {1}, .layout = ops::ConvLayout::ChannelsLast, .precision = precision}));
    };
    build([&](const Stream& on) { layer(on, 1); });
    CHECK(kernels_taken(strict, [&](const Stream& on) { layer(on, 500); }).contains(routine));
  }
}

} // namespace
} // namespace kiln::test
