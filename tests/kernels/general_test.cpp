// The general plans against plain loops: on shapes that reach each form, and on random views.
#include "tests/kernels/by_row.hpp"
#include "tests/kernels/reduce_oracle.hpp"
#include "tests/support/random_views.hpp"

#include <cmath>

namespace kiln::test {
namespace {

struct General : OnDevice {
  static constexpr int rounds = 60;
  static constexpr int size_bits = 11;

  /// Small integers, whose sums are exact in any order.
  [[nodiscard]] RandomViews::Allocate memory(StorageType dtype) const {
    return [this, dtype](std::int64_t count) { return upload(scattered(count), dtype); };
  }
  [[nodiscard]] Tensor dense(const Dims& shape, StorageType dtype = f32) const {
    return memory(dtype)(stream.empty(dtype, shape).size()).reshape(shape);
  }

  /// For each form of the rows, a tensor and the axis that takes it.
  [[nodiscard]] std::vector<std::pair<Tensor, int>> rows_of_each_form() const {
    return {{dense({5, 400}), 1},  {dense({2, 2400}), 1},   {dense({1, 20000}), 1},
            {dense({70, 9}), 1},   {dense({5, 101}), 1},    {dense({2, 2051}), 1},
            {dense({2, 9001}), 1}, {dense({2, 150, 21}), 1}};
  }

  void check_reduction(ReduceOp op, const Tensor& x, const Dims& axes) const {
    INFO(to_string(x.shape()), " with strides ", to_string(x.strides()), " over ", to_string(axes));
    const StorageType dtype = op == ReduceOp::Sum ? StorageType{f32} : i64;
    check(ops::reduce(stream, op, x, {.axes = axes, .out_dtype = dtype, .strategy = strategy}),
          reduced(op, download(x), x.shape(), axes), {.absolute = 1e-9});
  }

  void check_cumsum(const Tensor& x, std::optional<int> axis) const {
    INFO(to_string(x.shape()), " with strides ", to_string(x.strides()), " on ", axis.value_or(-1));
    const auto sums = [](Values row) {
      std::partial_sum(row.begin(), row.end(), row.begin());
      return row;
    };
    check(ops::cumsum(stream, x, {.axis = axis, .strategy = "general"}),
          axis ? by_row(download(x), x.shape(), *axis, sums) : sums(download(x)),
          {.absolute = 1e-9});
  }

  void check_softmax(const Tensor& x, int axis, const Tensor& y) const {
    INFO(to_string(x.shape()), " with strides ", to_string(x.strides()), " on ", axis);
    const Values expected = by_row(download(x), x.shape(), axis, [](Values row) {
      std::ranges::transform(row, row.begin(), [](Real value) { return std::exp(value); });
      const Real sum = std::reduce(row.begin(), row.end());
      return tabulate(std::ssize(row), [&](auto i) { return row[i] / sum; });
    });
    ops::softmax(stream, x, y, {.axis = axis, .strategy = "general"});
    check(y, expected, {.relative = 32 * epsilon(f32), .absolute = tiniest(f32)});
  }

  KernelReduceStrategy strategy = KernelReduceStrategy::parse("general");
  RandomViews random{1};
};

TEST_CASE_FIXTURE(General, "the general plan of a reduction is right with each team") {
  for (const ReduceOp op : {ReduceOp::Sum, ReduceOp::ArgMax}) {
    for (const Tensor& x : {dense({300, 7}, f16), dense({9, 301}, f16), dense({2, 9001}, f16),
                            dense({301, 40}, f16), dense({2, 1201, 3}, f16)}) {
      const Tensor gapped = x.view({2, 2, 2, x.size() / 16}, {1, 3, 7, 15});
      for (const Dims& axes : {Dims{0}, Dims{1}, Dims{}}) {
        check_reduction(op, x, axes);
      }
      for (const Dims& axes : {Dims{3}, Dims{0, 2}, Dims{0, 1, 3}}) {
        check_reduction(op, gapped, axes);
      }
    }
    check_reduction(op, dense({6, 7, 41}, f16).slice(1, 0, 6).slice(2, 0, 40), {0, 1});
  }
}

TEST_CASE_FIXTURE(General, "the general plan of a reduction is right on random views") {
  for (int round = 0; round < rounds; ++round) {
    const Tensor x = random.input(random.shape(size_bits), memory(f16));
    const bool finds_position = x.size() > 0 && round % 2 == 1;
    check_reduction(finds_position ? ReduceOp::ArgMax : ReduceOp::Sum, x,
                    random.axes_of(x.shape()));
  }
}

TEST_CASE_FIXTURE(General, "the general plan of a fused reduction is right on random views") {
  for (int round = 0; round < rounds; ++round) {
    const Dims shape = random.shape(size_bits);
    const Dims axes = random.axes_of(shape);
    INFO("round ", round, " with ", to_string(shape), " over ", to_string(axes));
    const Tensor a = random.input(shape, memory(f32));
    const Tensor b = random.input(shape, memory(f16));
    const Tensor out = random.view(
        ops::sum(stream, b, {.axes = axes, .out_dtype = f32, .strategy = strategy}).shape(),
        memory(f32));
    const Values left = download(a);
    const Values right = download(b);
    const Values old = download(out);
    const Values sums = reduced(
        ReduceOp::Sum, tabulate(a.size(), [&](auto i) { return left[i] - right[i]; }), shape, axes);
    ops::reduce(stream, ReduceOp::Sum,
                {.inputs = {a, b},
                 .read = [](const Float& x, const Float& y) { return x - widen(y); },
                 .extras = {out, 2.0F},
                 .write = [](const Float& sum, const Float& was,
                             const Float& k) { return (sum * k) + was; }},
                out, {.axes = axes, .strategy = strategy});
    check(out, tabulate(out.size(), [&](auto i) { return (2 * sums[i]) + old[i]; }),
          {.absolute = 1e-9});
  }
}

TEST_CASE_FIXTURE(General, "the general plan of a user's hooks keeps their vectors") {
  const Tensor x = dense({700, 64});
  for (const std::int64_t rows : {3, 700}) {
    const Tensor part = x.slice(0, 0, rows);
    const Tensor out = stream.zeros(f32, {64});
    ops::reduce(stream, ReduceOp::Sum, TensorArgs{}, part.vectorized(4), out.vectorized(2),
                {.axes = {0}, .accumulate = true, .strategy = strategy});
    check(out, reduced(ReduceOp::Sum, download(part), part.shape(), {0}), {.absolute = 1e-9});
  }
}

TEST_CASE_FIXTURE(General, "the general plan of a map is right on random views, and in place") {
  const auto scaled = [](const Float& a, const Float& b, const Float& k) {
    return a + (widen(b) * k);
  };
  for (int round = 0; round < rounds; ++round) {
    const Dims shape = round < 4 ? Dims{1 + (round * 1367)} : random.shape(size_bits);
    INFO("round ", round, " with ", to_string(shape));
    const Tensor a = round < 4 ? dense(shape) : random.view(shape, memory(f32));
    const Tensor b = round < 4 ? dense(shape, f16) : random.input(shape, memory(f16));
    const Tensor out = round % 2 == 0 ? a : random.view(shape, memory(f32));
    const Values left = download(a);
    const Values right = download(b);
    ops::map(stream, scaled, {a, b, 3.0F}, {out}, {"general"});
    check(out, tabulate(a.size(), [&](auto i) { return left[i] + (3 * right[i]); }),
          {.absolute = 1e-9});
  }
}

TEST_CASE_FIXTURE(General, "the general plan of a transposition goes through tiles") {
  for (const Dims& shape : {Dims{67, 131}, Dims{33, 3, 17}, Dims{16, 2, 3, 70}}) {
    const Tensor x = dense(shape, f16);
    check(ops::transpose(stream, x, {"general"}), download(x.transpose()));
    CHECK(device.kernels().back().name() == "copy_tiles_general");
  }
}

TEST_CASE_FIXTURE(General,
                  "the general plan of cumsum is right in each form, and on random views") {
  for (const auto& [x, axis] : rows_of_each_form()) {
    check_cumsum(x, axis);
  }
  check_cumsum(dense({70, 90}).transpose(), std::nullopt);
  for (int round = 0; round < rounds; ++round) {
    const Tensor x = random.input(random.shape(size_bits, 1), memory(f32));
    check_cumsum(x, round % 3 == 0 ? std::nullopt : std::optional(random.axis_of(x.shape())));
  }
}

TEST_CASE_FIXTURE(General,
                  "the general plan of softmax is right in each form, and on random views") {
  for (const auto& [x, axis] : rows_of_each_form()) {
    check_softmax(x, axis, x);
  }
  for (int round = 0; round < rounds; ++round) {
    const Dims shape = random.shape(size_bits, 1);
    const Tensor x = random.input(shape, memory(f32));
    const int axis = random.axis_of(shape);
    check_softmax(x, axis, random.view(shape, memory(f32)));
  }
}

TEST_CASE_FIXTURE(General, "the general plan of a norm reads its weights at any stride") {
  for (const std::int64_t length : {400, 101}) {
    const Tensor x = dense({3, length});
    const Tensor weight = dense({length}, f16).flip(0);
    for (const Tensor& w : {weight, weight.flip(0)}) {
      const Values factors = download(w);
      const Values expected = by_row(download(x), x.shape(), 1, [&](const Values& row) {
        const Real root = std::sqrt(
            (std::inner_product(row.begin(), row.end(), row.begin(), Real{0}) / length) + 1e-5);
        return tabulate(length, [&](auto i) { return row[i] / root * factors[i]; });
      });
      check(ops::rms_norm(stream, x, w, {.strategy = "general"}), expected,
            {.relative = 16 * epsilon(f32), .absolute = tiniest(f32)});
    }
  }
}

TEST_CASE_FIXTURE(OnDry, "the general plan takes no knobs") {
  check_error(ErrorKind::InvalidArgument, "write general alone",
              [] { static_cast<void>(KernelReduceStrategy::parse("general,units=32")); });
}

} // namespace
} // namespace kiln::test
