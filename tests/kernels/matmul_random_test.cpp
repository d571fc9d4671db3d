// Each routine on random problems, against a plain loop. `KILN_RANDOM_SEED` picks other ones.
#include "tests/support/fixtures.hpp"
#include "tests/support/matrices.hpp"
#include "tests/support/random_views.hpp"

#include <cmath>
#include <cstdlib>

namespace kiln::test {
namespace {

std::uint64_t first_seed() {
  const char* text = std::getenv("KILN_RANDOM_SEED");
  return text == nullptr ? 1 : std::stoull(text);
}

/// The error of a sum of k products, relative to the sum of their magnitudes.
Real error_of_sum(StorageType dtype, std::int64_t k, bool tf32) {
  if (kind_of(dtype) == Kind::Int) {
    return 0;
  }
  const Real additions = static_cast<Real>(k + 4) * epsilon(sum_dtype(dtype));
  if (size_of(dtype) == 1) { // Products of like size stay far below fp8's worst case.
    return additions + 0x1p-11;
  }
  return additions + (dtype == f32 && tf32 ? 0x1p-9 : 0);
}

struct RandomMatmuls : OnDevice {
  template <class T> T among(const std::vector<T>& choices) {
    return choices[dice.below(std::ssize(choices))];
  }

  Tensor memory(StorageType dtype, std::int64_t count) {
    const bool is_float = kind_of(dtype) == Kind::Float;
    return upload(tabulate(count,
                           [&](auto) {
                             return is_float ? (static_cast<Real>(dice.below(2001)) / 1000) - 1
                                             : static_cast<Real>(dice.below(256)) +
                                                   std::max<Real>(lowest(dtype), -128);
                           }),
                  dtype);
  }

  /// Any view, or more often a matrix in either order whose lines are aligned.
  Tensor view(StorageType dtype, const Dims& shape) {
    if (dice.one_in(3)) {
      return dice.view(shape, [&](std::int64_t count) { return memory(dtype, count); });
    }
    const int inner = dice.one_in(3) ? -2 : -1;
    Dims strides = shape;
    strides[inner] = 1;
    strides[-3 - inner] = (shape[inner] + 15) / 16 * 16;
    strides[-3] = strides[-3 - inner] * shape[-3 - inner];
    strides[-4] = strides[-3] * shape[-3];
    return memory(dtype, strides[-4] * shape[-4]).view(shape, strides);
  }

  std::int64_t extent(std::int64_t most) {
    const std::int64_t any = 1 + dice.below(dice.one_in(4) ? 8 : most);
    return dice.one_in(2) ? (any + 15) / 16 * 16 : any;
  }

  void check_one(StorageType dtype, const std::string& strategy) {
    const Dims batches = among<Dims>({{1, 1}, {1, 1}, {1, 1}, {1, 3}, {2, 2}});
    const std::int64_t most = (is_native() ? 280 : 80) / batches[1];
    const std::int64_t m = extent(most);
    const std::int64_t n = extent(most);
    const std::int64_t k = extent(2 * most);
    const Tensor a = view(dtype, {batches[0], batches[1], m, k});
    const Tensor b =
        view(dtype, {dice.one_in(2) ? 1 : batches[0], dice.one_in(3) ? 1 : batches[1], k, n});
    const StorageType out_dtype = size_of(dtype) == 2 && !dice.one_in(4) ? dtype : sum_dtype(dtype);
    const Tensor out = view(out_dtype, {batches[0], batches[1], m, n});
    ops::MatmulOptions options{.alpha = -2,
                               .tf32 = strategy.starts_with("wgmma") || strategy.starts_with("mma"),
                               .strategy = strategy};
    if (dice.one_in(2)) {
      options.bias = memory(out_dtype, n);
    }
    if (dice.one_in(3)) {
      options.addend = out;
    }
    INFO(strategy, ": ", name(dtype), " ", to_string(a.shape()), " with strides ",
         to_string(a.strides()), " by ", to_string(b.shape()), " with ", to_string(b.strides()),
         " into ", to_string(out.strides()));
    check_product(a, b.broadcast_to({batches[0], batches[1], k, n}), out, options);
  }

  void check_product(const Tensor& a, const Tensor& b, const Tensor& out,
                     const ops::MatmulOptions& options) const {
    const Values left = download(a);
    const Values right = download(b.permute({0, 1, 3, 2}));
    const Values before = download(out);
    const Values bias = options.bias ? download(*options.bias) : Values(out.shape()[-1]);
    ops::matmul(stream, a, b, out, options);
    const Values got = download(out);

    const std::int64_t m = a.shape()[-2];
    const std::int64_t n = b.shape()[-1];
    const std::int64_t k = a.shape()[-1];
    const Real error = error_of_sum(a.dtype(), k, options.tf32);
    int wrong = 0;
    for (std::int64_t i = 0; i < out.size(); ++i) {
      const Real* row = &left[i / n * k];
      const Real* column = &right[((i / (m * n) * n) + (i % n)) * k];
      Real sum = bias[i % n] + (options.addend ? before[i] : 0);
      Real magnitude = 2;
      for (std::int64_t j = 0; j < k; ++j) {
        sum += options.alpha * row[j] * column[j];
        magnitude += std::abs(options.alpha * row[j] * column[j]);
      }
      const Real rounding =
          error == 0 ? 0 : epsilon(out.dtype()) / 2 * (std::abs(sum) + (error * magnitude));
      wrong += std::abs(got[i] - sum) <= (error * magnitude) + rounding ? 0 : 1;
    }
    CHECK(wrong == 0);
  }

  void check_routine(const std::vector<StorageType>& dtypes,
                     const std::vector<std::string>& strategies) {
    for (int round = 0; round < (is_gpu() ? 50 : 12); ++round) {
      const std::string splits = dice.one_in(4) ? ",splits=3" : "";
      check_one(dtypes[round % dtypes.size()], among(strategies) + splits);
    }
  }

  RandomViews dice{first_seed()};
};

TEST_CASE_FIXTURE(RandomMatmuls, "the wgmma routine multiplies random problems") {
  if (!lacks(Feature::Warpgroups)) {
    check_one(f32, "wgmma,m=64,n=48");
    check_one(i8, "wgmma,m=128,n=112,cluster=2");
    check_one(e4m3, "wgmma,m=192,n=64");
    check_one(bf16, "wgmma,m=192,n=128,cluster=2");
    check_routine({bf16, f16, f32, f16, e4m3, i8},
                  {"wgmma", "wgmma,m=128,n=64,cluster=2", "wgmma,m=64,n=64,stages=2",
                   "wgmma,m=256,n=64", "wgmma,m=128,n=192", "wgmma,m=192,n=64"});
  }
}

TEST_CASE_FIXTURE(RandomMatmuls, "wgmma swaps its factors for a tile of other rows") {
  if (lacks(Feature::Warpgroups)) {
    return;
  }
  for (const auto& [dtype, tile] : {std::pair<StorageType, std::string>{bf16, "m=144,n=256"},
                                    {f16, "m=16,n=64,splits=2"},
                                    {f16, "m=80,n=192,cluster=2"},
                                    {bf16, "m=240,n=128"},
                                    {f32, "m=48,n=64"},
                                    {e4m3, "m=96,n=128"}}) {
    const std::int64_t m = extent(300);
    const std::int64_t n = 8 * extent(40);
    const std::int64_t k = extent(150);
    INFO(name(dtype), " ", m, "x", n, "x", k, " by ", tile);
    check_product(view(dtype, {1, 2, m, k}), view(dtype, {1, 2, k, n}),
                  stream.zeros(f16, {1, 2, m, n}),
                  {.alpha = -2, .bias = memory(f16, n), .tf32 = true, .strategy = "wgmma," + tile});
  }
}

TEST_CASE_FIXTURE(RandomMatmuls, "the routines with TMA for f32 and f64 multiply random problems") {
  if (!lacks(Feature::Warpgroups)) {
    check_routine({f32}, {"tma_fma", "tma_fma,m=16,n=128", "tma_fma,m=96,n=256",
                          "tma_fma,m=256,n=32", "tma_fma,m=128,n=192"});
    check_routine({f64}, {"tma_mma", "tma_mma,m=16,n=128", "tma_mma,m=128,n=96"});
  }
}

TEST_CASE_FIXTURE(RandomMatmuls, "a plan that is cut in two gives each part once") {
  if (lacks(Feature::Warpgroups)) {
    return;
  }
  for (const std::string knob : {",rows=64", ",columns=32"}) {
    for (const auto& [dtype, routine] :
         {std::pair<StorageType, const char*>{f16, "wgmma"}, {f32, "tma_fma"}}) {
      const Tensor out = memory(f32, std::int64_t{65} * 40).reshape({1, 1, 65, 40});
      INFO(std::string(routine), knob);
      check_product(
          view(dtype, {1, 1, 65, 70}), view(dtype, {1, 1, 70, 40}), out,
          {.alpha = -2, .addend = out, .bias = memory(f32, 40), .strategy = routine + knob});
    }
  }
}

TEST_CASE_FIXTURE(RandomMatmuls, "many tiny matrices are multiplied by small cubes") {
  const std::int64_t count = std::int64_t{2} * device.target().multiprocessors;
  for (const StorageType dtype : std::array<StorageType, 5>{f16, f32, f64, i8, e4m3}) {
    const std::int64_t m = 1 + dice.below(32);
    const std::int64_t n = 1 + dice.below(32);
    const std::int64_t k = 1 + dice.below(40);
    INFO(name(dtype), " ", m, "x", n, "x", k);
    check_product(memory(dtype, count * m * k).reshape({1, count, m, k}),
                  memory(dtype, count * k * n).reshape({1, count, k, n}),
                  stream.zeros(sum_dtype(dtype), {1, count, m, n}), {});
  }
}

TEST_CASE_FIXTURE(RandomMatmuls, "a narrow result with a short k is multiplied by small cubes") {
  if (lacks(Feature::TensorCores)) {
    return;
  }
  // On a GPU, it is tall enough for the heuristic to choose them.
  const std::int64_t m = is_gpu() ? (std::int64_t{128} * device.target().multiprocessors) + 3 : 131;
  for (const auto& [n, k] : {std::pair{8, 120}, {24, 72}, {48, 24}, {56, 40}, {88, 8}}) {
    INFO(n, "x", k);
    check_product(
        memory(f16, m * k).reshape({1, 1, m, k}), view(f16, {1, 1, k, n}),
        stream.zeros(f16, {1, 1, m, n}),
        {.alpha = -2, .bias = memory(f16, n), .strategy = is_gpu() ? "heuristic" : "mma"});
  }
}

TEST_CASE_FIXTURE(RandomMatmuls, "tf32x3 keeps the bound of full precision" *
                                     doctest::test_suite("by architecture")) {
  const Tensor a = view(f32, {1, 1, 200, 67});
  const Tensor b = view(f32, {1, 1, 67, 196});
  check_product(a, b, stream.zeros(f32, {1, 1, 200, 196}), {.precision = ops::Precision::Tf32x3});
}

TEST_CASE_FIXTURE(RandomMatmuls, "the mma routine multiplies random problems" *
                                     doctest::test_suite("by architecture")) {
  if (lacks(Feature::TensorCores)) {
    return;
  }
  const bool has_all = device.target().has(Feature::Fp8Instructions);
  check_routine(has_all ? std::vector<StorageType>{bf16, f16, f32, e5m2, u8, f64}
                        : std::vector<StorageType>{f16},
                {"mma", "mma,m=128,n=64", "mma,m=64,n=128,stages=2", "mma,m=48,n=80,stages=1",
                 "mma,m=32,n=16"});
  if (has_all) {
    check_one(f16, "mma,m=128,n=256,stages=2");
    check_one(f16, "mma,m=112,n=144,stages=2");
    check_one(u8, "mma,m=256,n=64,stages=2");
  }
}

TEST_CASE_FIXTURE(RandomMatmuls, "the fma routine multiplies random problems") {
  check_routine({f32, f64, f16, f32, i8, e4m3},
                {"fma", "fma,m=128,n=64,stages=2", "fma,m=48,n=80", "fma,m=16,n=32"});
  check_one(f32, "fma,m=128,n=128");
}

TEST_CASE_FIXTURE(RandomMatmuls, "the thin routine multiplies random problems") {
  check_routine({f32, bf16, f64, i8, e4m3}, {"thin", "thin,m=2"});
}

TEST_CASE_FIXTURE(RandomMatmuls, "the panels routine multiplies random problems") {
  on_each_cpu([&] {
    check_routine({f32, bf16, f64, bf16, f16, bf16, i8, e4m3},
                  {"panels", "panels,m=24,n=16", "panels,m=48,n=48", "panels,m=96,n=128"});
  });
}

TEST_CASE_FIXTURE(RandomMatmuls, "the dots routine multiplies random problems") {
  on_each_cpu([&] { check_routine({f32, bf16, f64, bf16, f16, u8}, {"dots"}); });
}

TEST_CASE_FIXTURE(RandomMatmuls,
                  "the cpu's routines take an odd k of several steps, in each order") {
  constexpr std::int64_t k = 1101;
  const auto factor = [&](StorageType dtype, std::int64_t lines, bool is_along_k) {
    const Tensor all = memory(dtype, lines * k);
    return is_along_k ? all.reshape({1, 1, lines, k})
                      : all.reshape({1, 1, k, lines}).permute({0, 1, 3, 2});
  };
  const auto check_sizes = [&](StorageType dtype, std::int64_t m, int orders,
                               const char* strategy) {
    INFO(std::string(strategy), " of ", m, " rows of ", name(dtype), ", orders ", orders);
    check_product(factor(dtype, m, orders % 2 == 0),
                  factor(dtype, 67, orders < 2).permute({0, 1, 3, 2}),
                  stream.zeros(sum_dtype(dtype), {1, 1, m, 67}),
                  {.alpha = -2, .bias = memory(sum_dtype(dtype), 67), .strategy = strategy});
  };
  on_each_cpu([&] {
    for (int orders = 0; orders < 4; ++orders) {
      check_sizes(bf16, 7, orders, "panels,splits=1");
    }
    for (const std::int64_t m : {1, 2, 5, 8}) {
      check_sizes(m % 2 == 0 ? StorageType{f32} : StorageType{bf16}, m, 0, "dots");
    }
    check_sizes(bf16, 50, 0, "dots,splits=3");
    check_sizes(f64, 3, 0, "dots");
    check_sizes(i8, 4, 0, "dots,splits=2");
  });
}

TEST_CASE_FIXTURE(RandomMatmuls, "the heuristic and the general plan multiply random problems") {
  for (const StorageType dtype : std::array<StorageType, 6>{bf16, f16, f32, f64, e4m3, i8}) {
    check_one(dtype, "heuristic");
    check_one(dtype, "general");
  }
}

} // namespace
} // namespace kiln::test
