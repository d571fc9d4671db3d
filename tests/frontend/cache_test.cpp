// When a kernel is expanded and compiled again, and when it is not.
#include "tests/support/fixtures.hpp"
#include "tests/support/heap.hpp"

#include <cstdlib>
#include <filesystem>

namespace kiln::test {
namespace {

/// A kernel that counts its expansions.
struct Counted : OnDry {
  int expansions = 0;
  Kernel<void(Scope&, In<Float>, Out<Float>, Float)> kernel{
      "scale",
      [this](Scope& s, In<Float> x, Out<Float> y, Float factor) {
        ++expansions;
        const Int i = s.absolute_pos();
        s.if_(i < x.len(), [&] { y[i] = x[i] * cast(factor, x.dtype()); });
      },
      {.fixed = true}};

  void launch(StorageType dtype, int lanes, const Dims& shape, Scalar factor = 2.0F,
              std::int64_t units = 256) const {
    const Tensor x = stream.empty(dtype, shape);
    kernel.launch(stream, Grid::covering(x.size() / lanes, units), x.vectorized(lanes),
                  stream.empty_like(x).vectorized(lanes), factor);
  }
};

TEST_CASE_FIXTURE(Counted, "dtype and vector size choose a variant; lengths and scalars do not") {
  for (const std::int64_t length : {1024, 8, 1000000}) {
    const auto factor = static_cast<float>(length);
    launch(f16, 4, {length}, factor);
    launch(bf16, 4, {length}, factor);
    launch(f16, 8, {length}, factor);
    CHECK(expansions == 3);
    CHECK(device.kernels().size() == 3);
  }
}

TEST_CASE_FIXTURE(Counted, "rank, scalar dtype, cube size, index width and overlap choose too") {
  const Tensor x = stream.empty(f32, {64});
  for (int pass = 0; pass < 2; ++pass) {
    launch(f32, 1, {64});
    launch(f32, 1, {8, 8});
    launch(f32, 1, {64}, 2.0);
    launch(f32, 1, {64}, 2.0F, 128);
    launch(f32, 1, {std::int64_t{1} << 31});
    kernel.launch(stream, Grid::covering(64), x, x, 2.0F);
    CHECK(expansions == 6);
  }
  CHECK(contains(device.kernels()[0].ir(), "index=i32"));
  CHECK(contains(device.kernels()[4].ir(), "index=i64"));
}

TEST_CASE_FIXTURE(Counted, "a hit expands nothing and allocates nothing") {
  const Tensor x = stream.empty(f32, {64});
  const Tensor y = stream.empty_like(x);
  const auto allocations_of_launch = [&] {
    const int before = heap_use().made;
    kernel.launch(stream, Grid::covering(16), x.vectorized(4), y.vectorized(4), 2.0F);
    return heap_use().made - before;
  };
  CHECK(allocations_of_launch() > 0);
  CHECK(allocations_of_launch() == 0);
  CHECK(expansions == 1);
}

TEST_CASE_FIXTURE(Counted, "copies of a kernel share its variants, and each device has its own") {
  launch(f32, 1, {64});
  const auto launch_copy = [copy = kernel](const Stream& on) {
    copy.launch(on, Grid::covering(64), on.empty(f32, {64}), on.empty(f32, {64}), 2.0F);
  };
  launch_copy(device.new_stream());
  CHECK(expansions == 1);
  launch_copy(Device::open("dry").stream());
  launch_copy(Device::open("dry").stream());
  CHECK(expansions == 3);
}

int global_amount = 0;
void add_global(Scope& /*s*/, Out<Int> y) { y[0] += global_amount; }

TEST_CASE_FIXTURE(OnSim, "the simulator refuses a kernel that expands differently a second time") {
  const Tensor y = upload({10}, i32);
  const auto check_refused = [&](const auto& kernel) {
    global_amount = 2;
    kernel.launch(stream, Grid(1, 1), y);
    global_amount = 3;
    check_error(ErrorKind::InvalidKernel, R"(kernel "add" expands differently)",
                [&] { kernel.launch(stream, Grid(1, 1), y); });
  };
  int& amount = global_amount;
  check_refused(Kernel{"add", add_global});
  check_refused(Kernel{"add", [](Scope& s, Out<Int> out) { add_global(s, out); }});
  check_refused(Kernel{"add", [&](Scope&, Out<Int> out) { out[0] += amount; }, {.fixed = true}});
  check(y, {16});
}

auto adding(int amount) {
  return Kernel{"add", [amount](Scope&, Out<Int> y) { y[0] += amount; }};
}

TEST_CASE_FIXTURE(OnSim, "a kernel's code identifies it, and its name does not") {
  const Tensor y = upload({10}, i32);
  for (const int amount : {1, 2, 1}) {
    adding(amount).launch(stream, Grid(1, 1), y);
  }
  check(y, {14});
  CHECK(device.kernels().size() == 2);
}

/// It is a range too, and one of its fields has no default value.
struct Weights {
  std::array<int, 2> terms;
  Const<float> factor;
  std::string label;

  [[nodiscard]] auto begin() const { return terms.begin(); }
  [[nodiscard]] auto end() const { return terms.end(); }
  [[nodiscard]] auto size() const { return terms.size(); }
};

TEST_CASE_FIXTURE(OnSim, "every field of a constant aggregate chooses a variant") {
  const Kernel kernel{"weigh", [](Scope&, Out<Float> y, const Weights& weights) {
                        y[0] = weights.terms[1] + weights.label.size();
                        y[0] *= weights.factor.value;
                      }};
  const auto result = [&](int term, float factor, const char* label) {
    const Tensor y = stream.empty(f32, {1});
    kernel.launch(stream, Grid(1, 1), y, {.terms = {0, term}, .factor = factor, .label = label});
    return y;
  };
  check(result(1, 2, ""), {2});
  check(result(3, 2, ""), {6});
  check(result(3, 5, ""), {15});
  check(result(3, 5, "a"), {20});
}

struct Tiling {
  Dim3 tile;
  std::optional<int> padding;
};

TEST_CASE_FIXTURE(OnSim, "extents and optional fields choose a variant") {
  const Kernel kernel{"tile", [](Scope&, Out<Int> y, const Tiling& tiling) {
                        y[0] = tiling.tile.z + tiling.padding.value_or(100);
                      }};
  const auto result = [&](const Tiling& tiling) {
    const Tensor y = stream.empty(i32, {1});
    kernel.launch(stream, Grid(1, 1), y, tiling);
    return y;
  };
  check(result({.tile = {4, 4, 1}, .padding = {}}), {101});
  check(result({.tile = {4, 4, 2}, .padding = {}}), {102});
  check(result({.tile = {4, 4, 2}, .padding = 0}), {2});
  check(result({.tile = {4, 4, 2}, .padding = 3}), {5});
}

TEST_CASE("a later device finds an unchanged kernel on disk, and compiles a changed one") {
  std::string folder = std::filesystem::temp_directory_path() / "kiln-test-XXXXXX";
  REQUIRE(mkdtemp(folder.data()) != nullptr);
  const auto origin = [&](const char* device_name, int amount) {
    const Device device = Device::open(device_name, {.cache_dir = folder});
    const Tensor y = device.stream().empty(i32, {1});
    return adding(amount).compile(device, Grid(1, 1), y).stats().origin;
  };
  CHECK(origin("dry", 1) == Origin::Compiled);
  CHECK(origin("dry", 2) == Origin::Compiled);
  CHECK(origin("dry:sm_80", 1) == Origin::Compiled);
  CHECK(origin("dry", 1) == Origin::Disk);
  std::filesystem::remove_all(folder);
}

TEST_CASE_FIXTURE(OnDry, "a sum at a new length or offset adds no kernel") {
  const Tensor x = stream.empty(f32, {1 << 28});
  const auto sum_slices = [&](std::int64_t start, std::int64_t less) {
    for (const std::int64_t stop : {1 << 10, 1 << 16, 1 << 20, 1 << 28}) {
      static_cast<void>(ops::sum(stream, x.slice(0, start, stop - less)));
    }
    return device.kernels().size();
  };
  const std::size_t kernels = sum_slices(0, 0);
  CHECK(sum_slices(0, 8) == kernels);
  CHECK(sum_slices(1, 2) == kernels);
}

TEST_CASE_FIXTURE(OnDry, "a sum loads vectors from rows that are odd or offset") {
  const Tensor x = stream.empty(f16, {100, 512});
  for (const Tensor& view : {x.slice(1, 1, 512), x.slice(1, 0, 301).transpose()}) {
    static_cast<void>(ops::sum(stream, view));
    CHECK(contains(device.kernels().back().ir(), R"("wide" rank=1 : in<f16x8>)"));
  }
}

} // namespace
} // namespace kiln::test
