// One check for each way in which an operation can refuse its operands or its target.
#include "tests/frontend/refusal.hpp"

namespace kiln::test {
namespace {

// The formatter would move each body off the line of its call.
// clang-format off
TEST_CASE("operands of different types are refused, with a way to mend them") {
  refusal([](K k) { k.f16x4 + k.f32x4; })
      .says("cannot add f16x4 and f32x4; convert one side with cast(x, f32)");
  refusal([](K k) { return k.byte < k.i; })
      .says("cannot compare u8 and index; convert one side with cast(x, index_type)");
  refusal([](K k) { max(k.f32x4, splat(k.real, 2)); })
      .says("cannot apply max to f32x4 and f32x2; vectors must have the same number of lanes");
  refusal([](K k) { select(k.i == 0, k.real, k.f16x4); })
      .says("cannot select with bool, f32 and f16x4; convert one side");
}

TEST_CASE("an operation that a dtype lacks is refused") {
  refusal([](K k) { -(k.i == 0); }).says("cannot negate bool; make a number of a bool with cast");
  refusal([](K k) { k.real << k.real; }).says("cannot apply << to f32 and f32; it takes integers");
  refusal([](K k) { ~k.real; })
      .says("cannot invert f32; reach the bits of a float with reinterpret");
  refusal([](K k) { sqrt(k.i); }).says("cannot apply sqrt to index; it takes floats");
  refusal([](K k) { reinterpret(k.real, u64); })
      .says("cannot reinterpret f32; its 4 bytes make no whole number of u64");
  refusal([](K k) { popcount(k.i); })
      .says("cannot apply popcount to index; index has no fixed width");
  refusal([](K k) { rotate_left(k.i, 1); })
      .says("cannot rotate index; it takes an integer of fixed");
  refusal([](K k) { recip(k.i); }).says("recip takes floats of one dtype");
  refusal([](K k) { approx::pow(k.f16x4, k.f32x4); }).says("pow takes floats of one dtype");
  refusal([](K k) { permute_bytes(k.byte, 0, 0); })
      .says("cannot apply permute_bytes to u8, u8 and u8; it takes u32");
  refusal([](K k) { return philox(k.i, k.byte); })
      .says("Philox takes a u32x4 and a u32x2, not index and u8");
  refusal([](K k) { reinterpret(k.i, i64); })
      .says("cannot reinterpret index; index has no fixed bits");
  refusal([](K k) { return Number(k.i).as<Float>(); }).says("a Float cannot hold index");
}

TEST_CASE("a literal must fit the dtype that it takes") {
  refusal([](K k) { k.byte + 256; }).says("256 is out of range for u8; use a wider dtype");
  refusal([](K k) { return k.byte > -1; }).says("-1 is out of range for u8");
  refusal([](K k) { k.f16x4 * 70000; }).says("70000 is out of range for f16");
  refusal([](K k) { k.f16x4 + 1e-8; }).says("1e-08 is too small for f16, and would become 0");
  refusal([](K k) { k.real * -1e-50; }).says("-1e-50 is too small for f32");
  refusal([](K k) { Number(k.i) + 0.5; }).says("the floating-point number 0.5 cannot be index");
  refusal([](K k) { return k.s.constant(128, i8); }).says("128 is out of range for i8");
}

TEST_CASE("lanes that a vector cannot have are refused") {
  refusal([](K k) { splat(k.real, 17); }).says("a vector has 1 to 16 lanes, not 17");
  refusal([](K k) { splat(k.f32x4, 8); }).says("cannot splat f32x4; it is a vector already");
  refusal([](K k) { lane(k.f32x4, 4); }).says("cannot take a lane of f32x4; it has no lane 4");
  refusal([](K k) { with_lane(k.f32x4, 4, 0); })
      .says("cannot take a lane of f32x4; it has no lane 4");
  refusal([](K k) { with_lane(k.f16x4, 0, k.real); }).says("a lane of f16x4 cannot hold f32");
  refusal([](K k) { lane_slice(k.f32x4, 2, 2); }).says("a vector has 1 to 16 lanes, not 0");
  refusal([](K k) { join(std::vector(5, k.f32x4)); }).says("a vector has 1 to 16 lanes, not 20");
  refusal([](K k) { join({k.real, k.f16x4}); })
      .says("cannot join f32 and f16x4; give the parts one");
  refusal([](K k) { dot(k.f16x4, k.f16x4, i32); })
      .says("cannot apply dot to f16x4, f16x4 and i32; floats add up in one float");
  refusal([](K k) { plane_shuffle(k.real, splat(k.i, 2)); })
      .says("cannot shuffle with f32 and indexx2; the unit must be one integer");
}

TEST_CASE("a shuffle refuses a literal that is outside the plane") {
  refusal([](K k) { plane_shuffle_down(k.real, 32); })
      .says("cannot shuffle with 32, as a plane has 32 units; give a number from 0 to 31");
  refusal([](K k) { plane_shuffle_up(k.real, -1); }).says("cannot shuffle with -1");
  refusal([](K k) { plane_shuffle_xor(k.real, 33); }).says("cannot shuffle with 33");
  refusal([](K k) { plane_broadcast(k.real, 40); }).says("cannot shuffle with 40");
}

TEST_CASE("a place takes only values of its own type") {
  refusal([](K k) { k.counts[0] = k.i; })
      .says("cannot store with out<i32>, index and index; the value must be i32, so convert it");
  refusal([](K k) { k.y[0] = k.f32x4; })
      .says("cannot store with out<f32>, index and f32x4; the value must be f32, so give both");
  refusal([](K k) { vars(1, k.i)[0] = k.byte; })
      .says("cannot assign with var<index> and u8; the value must be index");
  refusal([](K k) { k.y[0] += k.f16x4; }).says("cannot add f32 and f16x4");
}

TEST_CASE("bad subscripts, axes and lengths are refused") {
  refusal([](K k) { k.x[splat(k.i, 2)]; })
      .says("cannot load with in<f32x4> and indexx2; the index must be one integer");
  refusal([](K k) { return k.x.shape(-3); })
      .says("cannot take the shape of in<f32x4>; its rank is 2, so it has no axis -3");
  refusal([](K k) { return k.s.shared(f32, 0); })
      .says("cannot declare f32; shared memory cannot have length 0");
}

TEST_CASE("atomics refuse the dtypes and orders that the hardware lacks") {
  refusal([](K k) { atomic_add(k.s.shared(u8, 1)[0], 1); })
      .says("cannot use an atomic on shared<u8>, index and u8; atomics take scalars of 16, 32 or");
  refusal([](K k) { atomic_or(k.y[0], 1); })
      .says("cannot use an atomic on out<f32>, index and f32; atomic and, or and xor take");
  refusal([](K k) { atomic_increment(k.counts[0], 1); })
      .says("cannot use an atomic on out<i32>, index and i32; atomic increment and decrement take");
  refusal([](K k) { atomic_add(k.s.local(i32, 1)[0], 1); })
      .says("cannot use an atomic on local<i32>, index and i32; no other unit sees a local array");
  refusal([](K k) { atomic_load(k.y[0], MemoryOrder::Release); })
      .says("cannot use an atomic on out<f32> and index; an atomic load is Relaxed or Acquire");
  refusal([](K k) { atomic_store(k.y[0], 1, MemoryOrder::Acquire); })
      .says("cannot use an atomic on out<f32>, index and f32; an atomic store is Relaxed or");
}

TEST_CASE("bad conditions and bounds are refused") {
  refusal([](K k) { k.s.if_(k.f32x4 > 0, [] {}); })
      .says("cannot branch on boolx4; a condition is one bool");
  refusal([](K k) { return k.s.range(k.byte, k.i).begin(); })
      .says("cannot loop over u8, index and index; give the start, the end and the step one dtype");
  refusal([](K k) { return k.s.range(0, k.i, 0).begin(); })
      .says("a loop with a step of 0 never ends");
  refusal([](K k) { return k.s.guard(true, k.real, [&] { return k.f32x4; }); })
      .says("this guard needs f32 from its block, and gets f32x4");
  refusal([](K k) { k.s.while_([&] { return k.f32x4 > 0; }, [] {}); })
      .says("this while needs bool from its block, and gets boolx4");
}

TEST_CASE("a view refuses coordinates, axes and writes that it cannot take") {
  refusal([](K k) { View(k.x)[k.i]; }).says("this view has 2 axes, and is given 1");
  refusal([](K k) { return View(k.x).tile({0, 0}, 4); })
      .says("this view has 2 axes, and is given 1");
  refusal([](K k) { return View(k.x).shape(2); }).says("this view has 2 axes, so it has no axis 2");
  refusal([](K k) { return View(k.x).permute({0, 0}); })
      .says("this view has 2 axes, and a permutation must name each once");
  refusal([](K k) { View(k.y)[{0, 0}]; }).says("this view has 1 axis, and is given 2");
  refusal([](K k) { return View(k.y).of_cube(0); })
      .says("cannot reach a cube with out<f32> and index; the first operand must be shared memory");
  refusal([](K k) { View(k.x)[{0, 0}] = 1; })
      .says("cannot store with in<f32x4>, index and f32x4; an In cannot be written");
  refusal([](K k) { return k.s.shared(f32, {4, 0}); })
      .says("an array cannot have an axis of length 0");
  refusal([](K k) { return View(k.s.shared(f32, 4)).read_or(0, 0, CacheHint::Keep); })
      .says("cannot load with shared<f32> and index; only a tensor is cached");
}

TEST_CASE("a view's vector is made of single elements, and has a vector's size") {
  refusal([](K k) { return View(k.x).read_vector({0, 0}, 2, 0); })
      .says("a vector lies along the last axis of a view of single elements, and this one is vectorized");
  refusal([](K k) { return View(k.s.shared(f32, 4)).read_vector(0, 17, 0); })
      .says("a vector has 1 to 16 lanes, not 17");
}

TEST_CASE("a view refuses a negative extent, and a reshape to another size") {
  refusal([](K k) { return View(k.y).reshape({-1, 4}); })
      .says("a view cannot have an axis of length -1; no extent is inferred");
  refusal([](K k) { return View(k.y).tile(k.i, -2); }).says("a view cannot have an axis of length");
  refusal([](K k) { return View(k.y).through(Layout::strided(-3, 1)); })
      .says("a view cannot have an axis of length -3");
  refusal([](K k) { return View(k.y).slice(k.i, -1); }).says("a slice cannot start or stop at -1");
  refusal([](K k) { return View(k.y).slice(-2, k.i); }).says("a slice cannot start or stop at -2");
  refusal([](K k) { return View(k.y).slice(5, 2); }).says("a slice cannot start at 5 and stop at 2");
  refusal([](K k) { return k.s.shared(f32, {4, 8}).reshape({8, 8}); })
      .says("cannot reshape 32 elements into 64");
  refusal([](K k) { return View(k.y).slice(1, 7).reshape({2, 2}); })
      .says("cannot reshape 6 elements into 4");
  refusal([](K k) { return View(k.y).reshape({1LL << 32, 1LL << 32}); })
      .says("this shape has more elements than an index can count");
}

TEST_CASE("bad jumps, cases, unroll factors and combining functions are refused") {
  refusal([](K k) { k.s.break_(); }).says("this break has no loop to leave");
  refusal([](K k) { k.s.switch_(k.i).case_({1, 1}, [] {}); })
      .says("this switch has two cases for 1");
  refusal([](K k) { k.s.switch_(k.byte).case_(300, [] {}); }).says("300 is out of range for u8");
  refusal([](K k) { return k.s.range(k.i).unroll(0).begin(); })
      .says("cannot loop over index, index and index; an unroll factor is from 1 to 1024");
  refusal([](K k) { cube_reduce(k.real, [&](const Float&, const Float&) { return k.f16x4; }); })
      .says("the combining function takes f32 and gives f16x4");
}

TEST_CASE("a print, an assertion or inline PTX that does not fit its operands is refused") {
  refusal([](K k) { k.s.print("{} {}", k.i); })
      .says(R"(the format "{} {}" has 2 of {} for 1 values)");
  refusal([](K k) { k.s.assert_(k.f32x4 > 0); })
      .says("cannot assert boolx4; a condition is one bool");
  refusal([](K k) { k.s.ptx({.text = "st.f32 [%0], %2;", .operands = {k.y, k.real}}); })
      .says(R"(the inline PTX "st.f32 [%0], %2;" names more than its 2 registers)");
  refusal([](K k) { k.s.ptx({.text = "", .operands = {k.i}}); })
      .says("cannot give inline PTX index; a register has 16, 32 or 64 bits");
}

TEST_CASE("a feature that the target lacks is refused, with the architecture that has it") {
  const std::string lacks = "sm_80 has no clusters, which came with sm_90";
  refusal([](K k) { k.s.cluster_barrier(); }).on("sm_80").says(lacks);
  refusal([](K k) { return k.s.shared(f32, 1).of_cube(1); }).on("sm_80").says(lacks);
  refusal([](K k) { k.s.fence(MemoryScope::Cluster); }).on("sm_80").says(lacks);
  refusal([](K k) { atomic_add(k.y[0], 1, {}, MemoryScope::Cluster); }).on("sm_80").says(lacks);
  refusal([](K k) { k.s.ptx({.text = "fence.proxy.async;", .needs = "sm_90"}); }).on("sm_80")
      .says(R"(sm_80 cannot run the inline PTX "fence.proxy.async;", which needs sm_90)");
  refusal([](K k) { k.s.ptx({.text = "wgmma.fence;", .needs = "sm_90a"}); }).on("sm_100a")
      .says(R"(sm_100a cannot run the inline PTX "wgmma.fence;", which needs sm_90a)");
  refusal([](K k) { k.s.ptx({.text = "", .needs = "90"}); })
      .says(R"(inline PTX cannot need "90"; name an architecture, such as sm_80 or sm_90a)");
  refusal([](K k) { k.s.ptx({.text = "", .needs = "sm_80a"}, [] {}); })
      .says("sm_80 has no specific form, as those came with sm_90a");
  check_error(ErrorKind::InvalidKernel, lacks, [] {
    Kernel{"idle", [](Scope&) {}}.launch(Device::open("dry:sm_80").stream(), Grid(2, 1, 2));
  });
}
// clang-format on

} // namespace
} // namespace kiln::test
