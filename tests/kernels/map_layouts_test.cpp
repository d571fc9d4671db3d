// Maps, copies and transpositions of every kind of view, under every plan.
#include "tests/support/fixtures.hpp"

#include <random>

namespace kiln::test {
namespace {

/// Small whole numbers that every dtype holds, in no regular order.
Values scrambled(std::int64_t count, int limit) {
  std::minstd_rand engine(count);
  return tabulate(count, [&](auto /*i*/) { return engine() % limit; });
}

/// Makes views of any layout, each in memory of its own.
class ViewMaker {
public:
  struct Made {
    Tensor memory;
    Tensor view;
  };

  explicit ViewMaker(const Fixture& on) : on_(on) {}

  int below(int limit) { return static_cast<int>(engine_() % limit); }

  /// Its axes may be permuted, padded, stepped and reversed, and its start misaligned.
  Made make(StorageType dtype, const Dims& shape) {
    std::vector<int> order;
    for (int axis = shape.size() - 1; axis >= 0; --axis) {
      order.insert(order.end() - (below(3) == 0 ? below(shape.size() - axis) : 0), axis);
    }
    Dims strides = shape;
    std::int64_t span = below(8) == 0 ? 2 : 1;
    for (const int axis : order) {
      strides[axis] = span;
      span *= shape[axis] + (below(6) == 0 ? 1 << below(4) : 0);
    }
    const int offset = below(4) == 0 ? 1 << below(3) : 0;
    const Tensor memory = on_.upload(scrambled(span + offset, 50), dtype);
    const Tensor view = memory.view(shape, strides, offset);
    return {memory, below(5) == 0 ? view.flip(below(shape.size())) : view};
  }

  /// The same, with some axes of `shape` left to broadcasting.
  Tensor make_input(StorageType dtype, const Dims& shape) {
    Dims own;
    for (const std::int64_t extent : shape) {
      own.push_back(below(6) == 0 ? 1 : extent);
    }
    return make(dtype, own).view;
  }

private:
  const Fixture& on_;
  std::mt19937 engine_{4};
};

/// What `memory` holds once `values` are written to its view.
Values after_writing(Values memory, const ViewMaker::Made& made, const Values& values) {
  const Tensor& view = made.view;
  const auto start =
      static_cast<std::int64_t>((view.address() - made.memory.address()) / size_of(view.dtype()));
  for (std::int64_t i = 0; i < view.size(); ++i) {
    std::int64_t offset = start;
    std::int64_t rest = i;
    for (int axis = view.rank() - 1; axis >= 0; --axis) {
      offset += rest % view.shape()[axis] * view.strides()[axis];
      rest /= view.shape()[axis];
    }
    memory[offset] = values[i];
  }
  return memory;
}

TEST_CASE_FIXTURE(OnDevice, "a map of random views is right under every plan, and leaves gaps") {
  const std::vector<Dims> shapes{{1},       {3},         {1003},         {5, 3},
                                 {7, 16},   {33, 35},    {24, 40},       {3, 70},
                                 {4, 6, 8}, {17, 2, 20}, {2, 3, 16, 16}, {2, 1, 2, 3, 2, 2, 3, 4}};
  const std::vector<std::string> strategies{"",
                                            "flat",
                                            "flat,vector=4,unroll=3,units=32",
                                            "flat,vector=3",
                                            "tiles",
                                            "tiles,rows=8,columns=16,units=96"};
  const auto function = [](Int a, Float b, Int c) {
    return std::tuple{cast(a, f32) - widen(b), cast(a, i16) * c};
  };
  ViewMaker maker(*this);
  int tiled = 0;
  for (std::size_t round = 0; round < shapes.size() * strategies.size(); ++round) {
    const Dims& shape = shapes[round / strategies.size()];
    const std::string& strategy = strategies[round % strategies.size()];
    const Tensor a = maker.make(u8, shape).view;
    const Tensor b = maker.make_input(f16, shape);
    const Tensor c = maker.make_input(i16, shape);
    const ViewMaker::Made difference = maker.make(f32, shape);
    const ViewMaker::Made product = maker.make(i16, shape);
    Values differences = download(a);
    Values products = differences;
    const Values bs = download(b.broadcast_to(shape));
    const Values cs = download(c.broadcast_to(shape));
    for (std::size_t i = 0; i < bs.size(); ++i) {
      differences[i] -= bs[i];
      products[i] *= cs[i];
    }
    differences = after_writing(download(difference.memory), difference, differences);
    products = after_writing(download(product.memory), product, products);
    INFO("round ", round, " with ", to_string(shape), " and ", strategy);
    try {
      ops::map(stream, function, {a, b, c}, {difference.view, product.view}, {strategy});
    } catch (const Error& error) {
      REQUIRE(contains(error.what(), "no input is contiguous along another axis"));
      continue;
    }
    tiled += strategy.starts_with("tiles") ? 1 : 0;
    check(difference.memory, differences);
    check(product.memory, products);
  }
  CHECK(tiled >= 8);
}

TEST_CASE_FIXTURE(OnDevice, "a transposition is right for every element size and ragged edge") {
  for (const StorageType dtype : std::array<StorageType, 4>{boolean, bf16, i32, f64}) {
    for (const Dims& shape : {Dims{48, 80}, Dims{37, 65}, Dims{300, 3}, Dims{3, 300}, Dims{1, 9}}) {
      const std::int64_t rows = shape[0];
      const Values values = scrambled(rows * shape[1], dtype == boolean ? 2 : 250);
      const Tensor y = ops::transpose(stream, upload(values, dtype).reshape(shape));
      CHECK(y.shape() == Dims{shape[1], rows});
      CHECK(y.is_contiguous());
      check(y,
            tabulate(y.size(), [&](auto i) { return values[(i % rows * shape[1]) + (i / rows)]; }));
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "a copy converts to its output's dtype, and a cast to a new one") {
  const Tensor x = upload({1.9, -2.9, 300, not_a_number, 257}, f32);
  check(ops::cast(stream, x, i8), {1, -2, 127, 0, 127});
  const Tensor out = stream.empty(bf16, {2, 2});
  ops::transpose(stream, x.view({2, 2}, {0, 2}, 2), out);
  check(out, {300, 300, 256, 256});
  ops::copy(stream, upload({1, 2}, u64).broadcast_to({2, 2}), out.transpose());
  check(out, {1, 1, 2, 2});
  CHECK(ops::copy(stream, x).address() != x.address());
  check_error(ErrorKind::InvalidArgument, "overlaps", [&] { ops::transpose(stream, out, out); });
  check_error(ErrorKind::InvalidArgument, "cannot be written", [&] { ops::copy(stream, x, out); });
}

TEST_CASE_FIXTURE(OnDry, "a copy takes tiles just where the layouts cross") {
  const Tensor x = stream.empty(f16, {8, 64, 32, 32});
  const auto is_tiled = [&](const Tensor& from, const Tensor& to) {
    const OnDry fresh;
    const auto moved = [&](const Tensor& view) {
      return fresh.stream.empty_like(x).view(view.shape(), view.strides());
    };
    ops::copy(fresh.stream, moved(from), moved(to));
    return fresh.device.kernels().at(0).name() == "copy_tiles";
  };
  const Tensor channels_last = x.reshape({8, 32, 32, 64}).permute({0, 3, 1, 2});
  CHECK(is_tiled(x, channels_last));
  CHECK(is_tiled(channels_last, x));
  CHECK_FALSE(is_tiled(channels_last, channels_last));
  CHECK_FALSE(is_tiled(x.permute({0, 1, 3, 2}).transpose(), x.permute({0, 1, 3, 2}).transpose()));
  CHECK_FALSE(is_tiled(x.permute({0, 2, 1, 3}), x.reshape({8, 32, 64, 32})));
}

TEST_CASE_FIXTURE(OnDry, "dense operands move 16 bytes at a time at any length, with no division") {
  const auto add = [](Float a, Float b) { return a + b; };
  const Tensor odd = stream.empty(f32, {1001, 1003});
  static_cast<void>(ops::map(stream, add, {odd, stream.empty(f32, {1003})}));
  const std::string ptx = device.kernels().at(0).ptx();
  CHECK((contains(ptx, "ld.global.nc.v4") && contains(ptx, "st.global.v4")));
  CHECK_FALSE((contains(ptx, "div.") || contains(ptx, "rem.")));

  static_cast<void>(ops::map(stream, add, {odd.slice(0, 0, 77), stream.empty(f32, {1003})}));
  CHECK(device.kernels().size() == 1);
}

TEST_CASE_FIXTURE(OnDevice, "a map beyond 2^32 elements reaches the last" *
                                doctest::test_suite("harsh_huge") * doctest::skip()) {
  constexpr std::int64_t side = 65537;
  const Values few = scrambled(side, 100);
  const Tensor line = upload(few, u8);
  const Tensor table =
      ops::map(stream, [](Int a, Int b) { return a + (b & 1); }, {line.reshape({side, 1}), line});
  const Tensor turned = ops::transpose(stream, table);
  const auto last = [&](const Tensor& matrix) { return matrix.slice(0, side - 1, side); };
  const auto parity = [&](std::int64_t i) { return static_cast<int>(few[i]) & 1; };
  check(last(table), tabulate(side, [&](auto i) { return few.back() + parity(i); }));
  check(last(turned), tabulate(side, [&](auto i) { return few[i] + parity(side - 1); }));
}

} // namespace
} // namespace kiln::test
