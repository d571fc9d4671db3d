// Times one call of the library at random dense sizes, with its default plan. With `bundle`, it
// also times a strict bundle that was built at one other size. It builds against every release.
//
//   kiln_bench_menus DEVICE CALL DTYPE SEED COUNT [bundle]
#include "sampling.hpp"

#include <kiln/runtime/bundle.hpp>

#include <map>
#include <random>

namespace {

using namespace kiln;
using namespace kiln::bench;

/// The matmul's weights, as those of a linear layer.
constexpr std::int64_t layer_inputs = 1024;
constexpr std::int64_t layer_outputs = 4096;
constexpr std::int64_t weight_count = layer_inputs * layer_outputs;

/// It takes what it needs of `weight_count` weights.
using Call = Tensor (*)(const Stream&, const Tensor& x, const Tensor& weights);

Tensor layer_norm(const Stream& stream, const Tensor& x, const Tensor& weights) {
  const Tensor row = weights.slice(0, 0, x.shape()[1]);
  return ops::layer_norm(stream, x, row, row);
}

Tensor linear_layer(const Stream& stream, const Tensor& x, const Tensor& weights) {
  return ops::matmul(stream, x, weights.reshape({layer_outputs, layer_inputs}).transpose());
}

Call call_named(const std::string& name) {
  using S = const Stream&;
  using T = const Tensor&;
  const std::map<std::string, Call> calls{
      {"gelu", [](S s, T x, T) { return ops::gelu(s, x); }},
      {"transpose", [](S s, T x, T) { return ops::transpose(s, x); }},
      {"sum", [](S s, T x, T) { return ops::sum(s, x); }},
      {"row-sum", [](S s, T x, T) { return ops::sum(s, x, {.axes = {1}}); }},
      {"column-sum", [](S s, T x, T) { return ops::sum(s, x, {.axes = {0}}); }},
      {"softmax", [](S s, T x, T) { return ops::softmax(s, x); }},
      {"column-softmax", [](S s, T x, T) { return ops::softmax(s, x, {.axis = 0}); }},
      {"layer-norm", layer_norm},
      {"matmul", linear_layer},
      {"row-cumsum", [](S s, T x, T) { return ops::cumsum(s, x, {.axis = 1}); }},
      {"cumsum", [](S s, T x, T) { return ops::cumsum(s, x); }}};
  require(calls.contains(name), "finding the call " + name);
  return calls.at(name);
}

/// From about 2^12 to 2^24 elements, in rows of 4 to 2^17. Half of the lengths are whole vectors.
Dims random_shape(std::mt19937& dice) {
  const double size = std::uniform_real_distribution(12.0, 24.0)(dice);
  const double length = std::uniform_real_distribution(2.0, std::min(size, 17.0))(dice);
  const std::int64_t multiple = dice() % 2 == 0 ? 8 : 1;
  return {std::llround(std::exp2(size - length)),
          std::llround(std::ceil(std::exp2(length) / double(multiple))) * multiple};
}

/// From 1 to 4,096 tokens.
Dims random_tokens(std::mt19937& dice) {
  return {std::llround(std::exp2(std::uniform_real_distribution(0.0, 12.0)(dice))), layer_inputs};
}

/// Random numbers on one device, which are more than any cache holds.
struct Pool {
  static constexpr std::int64_t elements = std::int64_t{1} << 26;

  std::string name;
  Stream stream;
  Tensor numbers;
};

/// A graph of the call, which goes round several inputs.
struct Side {
  Side(const Pool& pool, Call call, const Dims& shape) : name(pool.name), stream(pool.stream) {
    constexpr std::size_t most_calls = 16;
    const std::int64_t size = shape[0] * shape[1];
    const Tensor weights = pool.numbers.slice(0, 0, weight_count);
    for (std::int64_t start = 0; inputs.size() < most_calls && start + size <= Pool::elements;
         start += ((size / 256) + 1) * 256) {
      inputs.push_back(pool.numbers.slice(0, start, start + size).reshape(shape));
    }
    result = stream.download_as<double>(call(stream, inputs.front(), weights));
    graph = stream.capture([&] {
      for (const Tensor& x : inputs) {
        outputs.push_back(call(stream, x, weights));
      }
    });
  }

  [[nodiscard]] double time_one_call() const {
    const Event start = stream.record();
    stream.replay(graph.value()); // NOLINT(*-optional-access): the constructor set it.
    const Event end = stream.record();
    end.synchronize();
    return end.time_since(start).count() / double(inputs.size());
  }

  std::string name;
  Stream stream;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<double> result;
  std::optional<Graph> graph;
};

/// A general kernel adds in another order, so its last bits may differ.
void check_agreement(const Side& first, const Side& second, StorageType dtype) {
  double greatest = 0;
  double error = 0;
  for (std::size_t i = 0; i < first.result.size(); ++i) {
    greatest = std::max(greatest, std::abs(first.result[i]));
    error = std::max(error, std::abs(first.result[i] - second.result[i]));
  }
  require(error <= greatest * (size_of(dtype) < 4 ? 0x1p-6 : 1e-4), "the check of " + second.name);
}

Stream strict_stream(const std::string& device, const Target& target, Call call,
                     StorageType dtype) {
  const BundleBuilder builder;
  const Stream dry = builder.device(target).stream();
  call(dry, dry.empty(dtype, {4096, layer_inputs}), dry.empty(dtype, {weight_count}));
  const std::string path = "menus.kbundle";
  builder.save(path);
  return Device::open(device, {.bundles = std::vector{path}, .strict_bundles = true}).stream();
}

void time_sizes(std::span<char*> words) {
  constexpr int rounds = 9;
  const Call call = call_named(words[2]);
  const StorageType dtype = parse_dtype(words[3]);
  std::mt19937 dice(std::stoi(words[4]));
  std::vector<float> values(Pool::elements);
  std::ranges::generate(values, [&] { return std::uniform_real_distribution<float>()(dice); });
  std::vector<Pool> pools;
  const auto add_pool = [&](const char* name, const Stream& stream) {
    pools.push_back({name, stream, stream.upload_as(values, dtype, {Pool::elements})});
  };
  const Device usual = Device::open(words[1]);
  add_pool("default", usual.stream());
  if (words.size() == 7) {
    add_pool("bundle", strict_stream(words[1], usual.target(), call, dtype));
  }
  for (int count = std::stoi(words[5]); count > 0; --count) {
    const Dims shape = call == linear_layer ? random_tokens(dice) : random_shape(dice);
    std::vector<Side> sides;
    for (const Pool& pool : pools) {
      sides.emplace_back(pool, call, shape);
      check_agreement(sides.front(), sides.back(), dtype);
    }
    const std::string size = std::to_string(shape[0]) + 'x' + std::to_string(shape[1]);
    for (int round = 0; round < rounds; ++round) {
      for (const Side& side : sides) {
        report(side.name + '/' + size, side.time_one_call());
      }
    }
  }
}

} // namespace

int main(int count, char** words) try {
  require(count == 6 || count == 7,
          "reading the device, the call, the dtype, the seed and the count");
  time_sizes({words, static_cast<std::size_t>(count)});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
