// Inline PTX on a GPU, and its portable body elsewhere: both must give the same values.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

void ptx_values(Scope& s, In<Int> x, Out<Int> y) {
  const Int i = s.unit_pos();
  const Int word = x[i];
  const Int wide = cast(word, u64) << 28;
  const Int field = s.ptx(u32, {.text = "bfe.u32 %0, %1, 8, 4;", .operands = {word}, .pure = true},
                          [&] { return word >> 8 & 15; });
  const Int halves =
      s.ptx(u32, {.text = "mov.b64 {%0, %1}, %2;", .operands = {wide}, .vector_size = 2},
            [&] { return reinterpret(wide, u32); });
  const Int difference = s.ptx(u32, {.text = "sub.u32 %0, %1, %2;", .operands = {halves}},
                               [&] { return lane(halves, 0) - lane(halves, 1); });
  const Int place = s.ptx(u32, {.text = "mov.u32 %0, %%laneid;"},
                          [&] { return cast(s.unit_pos_in_plane(), u32); });
  y[i] = join({field, halves, difference, place});
}

TEST_CASE_FIXTURE(OnDevice, "inline PTX takes and gives one register for each lane" *
                                doctest::test_suite("by architecture")) {
  const Tensor y = stream.empty(u32, {10});
  Kernel{"ptx_values", ptx_values}.launch(stream, Grid(1, 2), upload({0x1234, 0xabcd}, u32),
                                          y.vectorized(5));
  check(y, {2, 0x40000000, 0x123, 0x40000000 - 0x123, 0, 0xb, 0xd0000000, 0xabc, 0xd0000000 - 0xabc,
            1});
}

TEST_CASE_FIXTURE(OnDevice, "inline PTX takes floats of each width" *
                                doctest::test_suite("by architecture")) {
  const Kernel kernel{"ptx_floats", [](Scope& s, In<Float> x, Out<Float> y) {
                        const std::string text = "add.rn." + name(x.dtype()) + " %0, %1, %2;";
                        y[0] = s.ptx(x.dtype(), {.text = text, .operands = {x[0], x[1]}},
                                     [&] { return x[0] + x[1]; });
                      }};
  for (const StorageType dtype : {f16, f32, f64}) {
    const Tensor y = stream.empty(dtype, {1});
    kernel.launch(stream, Grid(1, 1), upload({1.5, -4}, dtype), y);
    check(y, {-2.5});
  }
}

void ptx_stores(Scope& s, Out<Int> y) {
  const Shared staged = s.shared(u32, 2);
  const Int seven = s.constant(7, u32);
  staged[1] = 1;
  y[1] = 2;
  const Int before = staged[1] + y[1];
  s.ptx({.text = "st.u32 [%0+4], %2;\nst.u32 [%1+4], %2;", .operands = {staged, y, seven}}, [&] {
    staged[1] = seven;
    y[1] = seven;
  });
  y[0] = (staged[1] + y[1]) * 10 + before;
}

TEST_CASE_FIXTURE(OnDevice, "loads stay on their side of inline PTX that writes memory" *
                                doctest::test_suite("by architecture")) {
  const Tensor y = stream.empty(u32, {2});
  Kernel{"ptx_stores", ptx_stores}.launch(stream, Grid(1, 1), y);
  check(y, {143, 7});
}

TEST_CASE_FIXTURE(OnDevice,
                  "an architecture that is too old for inline PTX runs its portable body" *
                      doctest::test_suite("by architecture")) {
  const Kernel kernel{
      "ptx_needs", [](Scope& s, In<Int> x, Out<Int> y) {
        const Int a = x[s.unit_pos()];
        const Int positive =
            s.ptx(i32, {.text = "max.relu.s32 %0, %1, %1;", .operands = {a}, .needs = "sm_90"},
                  [&] { return max(a, 0); });
        y[s.unit_pos()] = s.ptx(i32, {.text = "not.yet.invented %0;", .needs = "sm_990"},
                                [&] { return positive + 1; });
      }};
  const Tensor y = stream.empty(i32, {2});
  kernel.launch(stream, Grid(1, 2), upload({-5, 5}, i32), y);
  check(y, {1, 6});
}

TEST_CASE("inline PTX for a specific form reaches no other architecture" *
          doctest::test_suite("by architecture")) {
  const Kernel kernel{"ptx_specific", [](Scope& s, Out<Int> y) {
                        s.ptx({.text = "wgmma.fence.sync.aligned;", .needs = "sm_90a"},
                              [&] { y[0] = 1; });
                      }};
  for (const std::string name : {"sm_80", "sm_90", "sm_90a", "sm_100", "sm_100a"}) {
    INFO(name);
    const Device device = Device::open("dry:" + name);
    kernel.launch(device.stream(), Grid(1, 128), device.stream().empty(i32, {1}));
    const CompiledKernel compiled = device.kernels().back();
    CHECK(contains(compiled.ir(), "needs=90 portable=yes specific=yes"));
    CHECK(contains(compiled.ptx(), "wgmma.fence") == (name == "sm_90a"));
    CHECK(contains(compiled.ptx(), "st.global") == (name != "sm_90a"));
  }
}

TEST_CASE_FIXTURE(OnDevice, "inline PTX with no portable body runs only on a GPU" *
                                doctest::test_suite("by architecture")) {
  const Kernel kernel{"ptx_only",
                      [](Scope& s, Out<Int> y) { y[0] = s.ptx(i32, {.text = "mov.s32 %0, 9;"}); }};
  const Tensor y = stream.empty(i32, {1});
  if (is_gpu()) {
    kernel.launch(stream, Grid(1, 1), y);
    check(y, {9});
  } else {
    check_error(ErrorKind::InvalidKernel, "portable body",
                [&] { kernel.launch(stream, Grid(1, 1), y); });
  }
}

} // namespace
} // namespace kiln::test
