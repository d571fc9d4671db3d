// ops::sum against a plain loop.
#include "tests/kernels/reduce_oracle.hpp"

#include <cmath>
#include <future>
#include <numeric>

namespace kiln::test {
namespace {

Real total_of(const Values& values) { return std::accumulate(values.begin(), values.end(), 0.0L); }

/// Small positive integers: their sums are exact in any order, and a missing one shows.
Values small_numbers(std::int64_t count) {
  return tabulate(count, [](auto i) { return 1 + (i * i % 13); });
}

StorageType total_dtype(StorageType dtype) {
  if (kind_of(dtype) == Kind::Float) {
    return size_of(dtype) == 1 ? f32 : dtype;
  }
  return dtype == boolean || has_sign(dtype) ? i64 : u64;
}

/// The default, and one that gives even a short tensor to several cubes.
std::array<SumStrategy, 2> strategies() { return {SumStrategy{}, SumStrategy::OneShot(1)}; }

TEST_CASE_FIXTURE(OnDevice, "every dtype sums at every alignment, to NumPy's result dtype") {
  constexpr std::int64_t count = 20011;
  for (const StorageType dtype : all_dtypes) {
    const Values values = tabulate(count + 8, [&](auto i) {
      return converted((i * i % 7) - (has_sign(dtype) ? 3 : 0), i64, dtype);
    });
    const Tensor x = upload(values, dtype);
    for (int offset = 0; offset <= 8; ++offset) {
      INFO(name(dtype), " from ", offset);
      const Tensor total =
          ops::sum(stream, x.slice(0, offset, offset + count), strategies()[offset % 2]);
      CHECK(total.dtype() == total_dtype(dtype));
      CHECK(total.rank() == 0);
      const Real exact = total_of({values.begin() + offset, values.begin() + offset + count});
      check(total, {converted(exact, f64, total.dtype())});
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "every length sums, around the sizes of vectors, planes and cubes") {
  const Values values = small_numbers(33000);
  const Tensor x = upload(values, f32);
  for (const int around : {1, 4, 7, 32, 256, 512, 1024, 2048, 4096, 6144, 8192, 16384, 32768}) {
    for (int count = around - 1; count <= around + 1; ++count) {
      INFO(count, " elements");
      for (const SumStrategy& strategy : strategies()) {
        check(ops::sum(stream, x.slice(0, 0, count), strategy),
              {total_of({values.begin(), values.begin() + count})});
      }
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "a view shorter than a vector sums at every offset") {
  const Tensor x = upload(iota(24), u8);
  for (int offset = 0; offset <= 16; ++offset) {
    for (const int count : {0, 1, 7}) {
      const int expected = count * (2 * offset + count - 1) / 2;
      check(ops::sum(stream, x.slice(0, offset, offset + count)), {static_cast<Real>(expected)});
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "a view shifted by one element has its own sum") {
  const Tensor x = upload(iota(1025), f32);
  check(ops::sum(stream, x.slice(0, 0, 1024)), {523776});
  check(ops::sum(stream, x.slice(0, 1, 1025)), {524800});
}

TEST_CASE_FIXTURE(OnDevice, "an empty tensor sums to zero, and one of rank 0 to itself") {
  check(ops::sum(stream, stream.empty(f32, {3, 0})), {0});
  check(ops::sum(stream, stream.empty(i32, {0, 3}).transpose()), {0});
  check(ops::sum(stream, upload({7}, f32).reshape({})), {7});
}

TEST_CASE_FIXTURE(OnDevice, "OneShot gives the sum for any number of elements in a unit") {
  const Values values = small_numbers(100003);
  const Tensor x = upload(values, f32);
  for (const std::int64_t n :
       std::array<std::int64_t, 8>{1, 3, 4, 17, 64, 1000, 1LL << 40, INT64_MAX}) {
    INFO("OneShot(", n, ")");
    check(ops::sum(stream, x, SumStrategy::OneShot(n)), {total_of(values)});
  }
}

TEST_CASE_FIXTURE(OnDevice, "a sum may have more cubes than a cube has units") {
  const Tensor ones = upload({1, 1, 1}, f64).broadcast_to({200000, 3});
  check(ops::sum(stream, ones, SumStrategy::OneShot(1)), {600000});
}

TEST_CASE_FIXTURE(OnDry, "a default sum gives a unit 16 vectors, within one to eight waves") {
  const ops::Operation& sum = ops::find_operation("sum");
  const auto plan = [&](std::int64_t count) {
    return sum.describe(device, std::array{stream.empty(f32, {count})}, {});
  };
  const auto described = [](int depth, int cubes) {
    return "split,units=512,team=512,pitch=1,batch=4,depth=" + std::to_string(depth) + " in " +
           std::to_string(cubes) + " cubes, vectors of 4 along the axis";
  };
  // An H100 has room for 132 * 4 cubes of 512 units. One more cube collects.
  constexpr std::int64_t wave = std::int64_t{528} * 512;
  CHECK(plan(wave * 32) == described(8, 529));
  CHECK(plan(wave * 3 * 64) == described(16, 1585));
  CHECK(plan(wave * 8 * 256) == described(64, 4225));
}

TEST_CASE_FIXTURE(OnDevice, "permuted, gapped, broadcast and reversed views sum") {
  struct View {
    std::array<std::int64_t, 3> shape;
    std::array<std::int64_t, 3> strides;
    std::int64_t offset = 0;
  };
  const Values values = small_numbers(std::int64_t{256} * 512);
  const Tensor x = upload(values, f32);
  for (const auto& [shape, strides, offset] : std::vector<View>{
           {{16, 16, 16}, {1, 256, 16}},
           {{1, 256, 256}, {0, 512, 1}},
           {{1, 100, 33}, {0, 35, 1}, 1},
           {{1, 200, 501}, {0, 512, 1}, 3},
           {{3, 50, 33}, {8000, 36, 1}},
           {{1, 3000, 18}, {0, 22, 1}, 1},
           {{1, 70, 67}, {0, 0, 1}, 2},
           {{1, 1, 5000}, {0, 0, 3}, 2},
           {{5, 6, 8}, {1000, 100, 1}},
           {{7, 9, 11}, {0, 11, 1}},
           {{7, 9, 11}, {0, 0, 0}, 5},
           {{1, 50, 50}, {0, 1, 1}},
           {{2, 1024, 16}, {-16384, 16, 1}, 16384},
           {{1, 1, 4099}, {0, 0, -1}, 4100},
           {{3, 40, 8}, {-2000, 24, -2}, 5000},
       }) {
    Real expected = 0;
    for (std::int64_t i = 0; i < shape[0] * shape[1] * shape[2]; ++i) {
      expected += values[offset + (i / shape[2] / shape[1] * strides[0]) +
                         (i / shape[2] % shape[1] * strides[1]) + (i % shape[2] * strides[2])];
    }
    const Tensor view =
        x.view({shape[0], shape[1], shape[2]}, {strides[0], strides[1], strides[2]}, offset);
    INFO(to_string(view.shape()), " with strides ", to_string(view.strides()));
    for (const SumStrategy& strategy : strategies()) {
      check(ops::sum(stream, view, strategy), {expected});
    }
    check(ops::sum(stream, view, SumStrategy::Chained()), {expected});
  }
  check(ops::sum(stream, upload({1, 2, 3, 40, 50, 60}, f32).view({2, 3}, {0, 1})), {12});
}

TEST_CASE_FIXTURE(OnDevice, "narrow dtypes add up in wide accumulators") {
  check(ops::sum(stream, upload(Values(4096, 1), f16)), {4096});
  check(ops::sum(stream, upload(Values(4096, 1), bf16)), {4096});
  check(ops::sum(stream, upload({60000, 60000, -60000, -59968}, f16)), {32});
  for (const StorageType dtype : {i8, u8, i16, u16, i32, u32}) {
    const Real extreme = has_sign(dtype) ? lowest(dtype) : highest(dtype);
    check(ops::sum(stream, upload(Values(70000, extreme), dtype)), {70000 * extreme});
  }
  check(ops::sum(stream, upload({0x1p62, 1, -2}, i64)), {0x1p62L - 1});
  check(ops::sum(stream, upload({highest(u64), 3}, u64)), {2});
}

TEST_CASE_FIXTURE(OnDevice, "infinities and NaN reach the result from any cube") {
  Values values(9000, 1);
  const auto total = [&] { return ops::sum(stream, upload(values, f32), SumStrategy::OneShot(1)); };
  values.front() = infinity;
  check(total(), {infinity});
  values.back() = -infinity;
  check(total(), {not_a_number});
}

TEST_CASE_FIXTURE(OnDevice, "a sum that rounds is accurate, and has the same bits on every run") {
  for (const StorageType dtype : {f32, f64}) {
    const Values values = tabulate(is_native() ? 1000003 : 50003, [&](auto i) {
      return converted(std::exp(5 * std::sin(static_cast<double>(i))), f64, dtype);
    });
    const Tensor x = upload(values, dtype);
    for (const SumStrategy& strategy : strategies()) {
      const Tensor first = ops::sum(stream, x, strategy);
      check(first, {total_of(values)}, {.relative = 16 * epsilon(dtype)});
      for (int run = 0; run < 5; ++run) {
        check(ops::sum(stream, x, strategy), download(first));
      }
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "a given output gets the accumulator, cast to its dtype") {
  const Tensor out = upload({77, 77, 77}, f32);
  ops::sum(stream, upload(Values(4096, 100), f16), out.slice(0, 1, 2));
  check(out, {77, 409600, 77});
  ops::sum(stream, upload({-5, 2}, i8), out.slice(0, 2, 3).reshape({1, 1}));
  check(out, {77, 409600, -3});
}

TEST_CASE_FIXTURE(OnDevice, "a chained sum is several kernels, under any routine") {
  const Values values = small_numbers(5003);
  const Tensor x = upload(values, f16);
  const Tensor out = stream.empty(f32, {});
  for (const KernelReduceStrategy& stage : all_routines()) {
    INFO(stage.text());
    ops::sum(stream, x, out, SumStrategy::Chained(stage));
    check(out, {total_of(values)}); // No f16 holds a part's sum.
  }
  check(ops::sum(stream, stream.empty(f32, {0}), SumStrategy::Chained()), {0});
  check(ops::sum(stream, upload(Values(4096, -128), i8), SumStrategy::Chained()), {-128 * 4096});

  const Stream dry = Device::open("dry").stream();
  static_cast<void>(ops::sum(dry, dry.empty(bf16, {1 << 20}), SumStrategy::Chained()));
  CHECK(dry.device().kernels().size() == 2);
}

TEST_CASE_FIXTURE(OnDevice, "a tuned sum is right, and replaces what its output held") {
  const Values values = small_numbers(70001);
  const Tensor out = upload({77}, f32);
  ops::sum(stream, upload(values, f32), out, SumStrategy::Autotune());
  check(out, {total_of(values)});
}

TEST_CASE_FIXTURE(OnDevice, "a bad output or strategy is refused") {
  const Tensor x = upload({1, 2}, f32);
  constexpr ErrorKind kind = ErrorKind::InvalidArgument;
  check_error(kind, "cannot be written to the shape [2]",
              [&] { ops::sum(stream, x, stream.empty_like(x)); });
  check_error(kind, "cannot be written to the shape [0]",
              [&] { ops::sum(stream, x, stream.empty(f32, {0})); });
  check_error(kind, "cannot be used on another",
              [&] { ops::sum(stream, x, Device::open("dry").stream().empty(f32, {})); });
  check_error(kind, "overlaps an input", [&] { ops::sum(stream, x, x.slice(0, 0, 1)); });
  check_error(kind, "no strategy \"warp\"", [] { SumStrategy::parse("chained:warp"); });
  check_error(kind, "at least 1 element, not 0", [] { SumStrategy::OneShot(0); });
  check_error(kind, "no strategy \"one-shot:x\"", [] { SumStrategy::parse("one-shot:x"); });
  check(ops::sum(stream, x, SumStrategy::parse("one-shot:8")), {3});
}

TEST_CASE_FIXTURE(OnDevice, "a sum's scratch memory stays under 1 MiB") {
  const Stream fresh = device.new_stream();
  const Tensor x = fresh.zeros(f32, {is_native() ? 1 << 24 : 1 << 18});
  const std::size_t before = device.bytes_in_use();
  for (int run = 0; run < 3; ++run) {
    CHECK(fresh.download<float>(ops::sum(fresh, x))[0] == 0);
  }
  CHECK(device.bytes_in_use() < before + (1 << 20));
}

TEST_CASE_FIXTURE(OnDevice, "threads sum at once, on their own streams and on a shared one" *
                                doctest::test_suite("threads")) {
  constexpr int count = 20000;
  const auto work = [&](int value) {
    const Stream own = value % 2 == 0 ? device.new_stream() : stream;
    const Tensor x = own.upload(std::vector<int>(count, value));
    std::vector<Tensor> totals;
    while (totals.size() < 10) {
      totals.push_back(ops::sum(own, x, SumStrategy::OneShot(1)));
    }
    for (const Tensor& total : totals) {
      CHECK(own.download<std::int64_t>(total)[0] == count * value);
    }
  };
  std::array<std::future<void>, 6> threads;
  for (int thread = 0; thread < std::ssize(threads); ++thread) {
    threads[thread] = std::async(std::launch::async, work, thread + 1);
  }
  for (std::future<void>& thread : threads) {
    thread.get();
  }
}

TEST_CASE_FIXTURE(OnDevice, "captured sums share no scratch with each other or with eager ones") {
  constexpr int count = 40000;
  constexpr int rounds = 8;
  const Kernel add{"add", [](Scope&, In<Float> x, Out<Float> y) { y[0] += x[0]; }};
  const std::array inputs{upload(Values(count, 1), f32), upload(Values(count, 2), f32),
                          upload(Values(count, 3), f32)};
  const std::array totals{upload({0}, f32), upload({0}, f32), upload({0}, f32)};
  const auto accumulate = [&](int k) {
    add.launch(stream, Grid(1, 1), ops::sum(stream, inputs[k], SumStrategy::OneShot(1)), totals[k]);
  };
  const std::array graphs{stream.capture([&] { accumulate(0); }),
                          stream.capture([&] { accumulate(1); })};
  const std::array others{device.new_stream(), device.new_stream()};
  for (int round = 0; round < rounds; ++round) {
    others[0].replay(graphs[0]);
    others[1].replay(graphs[1]);
    accumulate(2);
  }
  others[0].synchronize();
  others[1].synchronize();
  for (int k = 0; k < 3; ++k) {
    check(totals[k], {static_cast<Real>(rounds * count * (k + 1))});
  }
}

} // namespace
} // namespace kiln::test
