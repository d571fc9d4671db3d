// One check for each rule of the tensor cores, of TMA and of the tiles that is known at expansion.
#include "tests/frontend/refusal.hpp"

#include <kiln/frontend/im2col_map.hpp>
#include <kiln/tensor_cores.hpp>

namespace kiln::test {
namespace {

/// 64 KiB, in vectors of 16 bytes.
Shared<Number> room(K k, StorageType dtype = f16) {
  return k.s.shared(dtype, 4096, {.vector_size = 16 / static_cast<int>(size_of(dtype))});
}

Number ones(K k, StorageType dtype, int lanes) { return k.s.constant(1, dtype, lanes); }

Local<Number> sums(K k, int columns, StorageType dtype = f32) {
  return k.s.local(dtype, columns / 8, {.vector_size = 4});
}

WgmmaFactor factor_of(K k, int rows, StorageType dtype = f16) {
  return {room(k, dtype)[0], {.rows = rows}};
}

StridedTile tile_of(K k, int rows, int columns) { return {room(k), 0, {rows, columns}}; }

Refusal in_warpgroup(Body body, Location at = Location::current()) {
  return refusal(std::move(body), at).with_units(warpgroup_size);
}

using Windowed = std::function<void(const Scope&, const In<Float>&)>;

/// Expands a kernel whose tensor is [N, H, W, C], and checks its message.
void check_windowed(const std::string& message, const Windowed& body,
                    const std::string& architecture = "sm_90a", Location at = Location::current()) {
  const Stream stream = Device::open("dry:" + architecture).stream();
  const Kernel kernel{"faulty", [&](Scope& s, In<Float> x) { body(s, x); }};
  check_error(
      ErrorKind::InvalidKernel, message,
      [&] { kernel.launch(stream, Grid(1, 32), stream.empty(f32, {2, 8, 8, 4})); }, at);
}

/// A map of 8 pixels and 4 channels, with this window along W.
Windowed sliding(WindowAxis axis) {
  return [=](const Scope&, const In<Float>& x) { Im2colMap(x, {{}, axis}, 8, 4); };
}

Windowed boxed(int pixels, int channels, Swizzle swizzle = Swizzle::None) {
  return
      [=](const Scope&, const In<Float>& x) { Im2colMap(x, {{}, {}}, pixels, channels, swizzle); };
}

/// A load into an array of `length`, with so many zeros for its first pixel and for its tap.
Windowed loading(int length, std::size_t coordinates, std::size_t taps) {
  return [=](const Scope& s, const In<Float>& x) {
    const Operand<Kind::Int> zero = 0;
    Im2colMap(x, {{}, {}}, 8, 4)
        .load(s.shared(f32, length)[0], Im2colMap::Corner(coordinates, zero),
              Im2colMap::Corner(taps, zero), Mbarriers(s, 1, 1)[0]);
  };
}

// The formatter would move each body off the line of its call.
// clang-format off
TEST_CASE("an mma that the tensor cores lack is refused") {
  refusal([](K k) { mma(ones(k, f16, 8), ones(k, bf16, 4), k.f32x4); })
      .says("cannot apply mma to f16x8, bf16x4 and f32x4; both factors are f16, bf16, f32 or f64");
  refusal([](K k) { mma(ones(k, i8, 16), ones(k, i8, 8), k.f32x4); })
      .says("cannot apply mma to i8x16, i8x8 and f32x4; products of i8 add up in i32");
  refusal([](K k) { mma(k.f16x4, k.f16x4, k.f32x4); })
      .says("cannot apply mma to f16x4, f16x4 and f32x4; their lanes must be 4, 2 and 4 (m16n8k8)");
  refusal([](K k) { mma(ones(k, f16, 8), k.f16x4, k.f32x4); }).on("sm_75")
      .says("cannot apply mma to f16x8, f16x4 and f32x4; m16n8k16 of f16 came with sm_80");
  refusal([](K k) { mma(ones(k, f16, 8), k.f16x4, k.f32x4); }).with_units(48)
      .says("cannot apply mma to f16x8, f16x4 and f32x4; 32 units run it together");
}

TEST_CASE("matrices that cannot be loaded or stored are refused") {
  refusal([](K k) { load_matrices(room(k)[0], 3); })
      .says("load_matrices reads 1, 2 or 4 blocks, not 3");
  refusal([](K k) { load_matrices(k.y[0], 4); }).advises("it takes the cube's own shared memory");
  refusal([](K k) { load_matrices(k.s.shared(f32, 8)[0], 4); })
      .advises("a matrix's row is one vector of 16 bytes");
  refusal([](K k) { load_matrices(room(k, f32)[0], 4, MatrixOrder::ColumnMajor); })
      .advises("only numbers of 16 bits can be transposed");
  refusal([](K k) { store_matrices(room(k)[0], k.f32x4); })
      .advises("a unit holds 4 bytes of f16 for each of 1, 2 or 4 matrices");
  refusal([](K k) { store_matrices(room(k)[0], k.f16x4); }).on("sm_80")
      .says("sm_80 has no TMA, mbarriers or store_matrices");
}

TEST_CASE("a wgmma that the tensor cores lack is refused") {
  refusal([](K k) { wgmma_commit(k.s); })
      .says("cannot use wgmma_commit; 128 units run it together");
  in_warpgroup([](K k) { wgmma_commit(k.s); }).on("sm_90")
      .says("sm_90 has no warpgroup instructions, which only sm_90a has");
  in_warpgroup([](K k) { wgmma_fence(k.s, {k.s.local(f32, 4)}); })
      .advises("an accumulator is a local array with vectors of 4 lanes");
  in_warpgroup([](K k) { wgmma_fence(k.s, {sums(k, 264)}); })
      .advises("an accumulator has at most 32 vectors");
  in_warpgroup([](K k) { wgmma_wait(k.s, {sums(k, 8)}, 8); })
      .advises("'pending' must be from 0 to 7, not 8");
  in_warpgroup([](K k) { wgmma(sums(k, 8), factor_of(k, 8), factor_of(k, 8)); })
      .advises("a is a tile of 64 rows");
  in_warpgroup([](K k) { wgmma(sums(k, 8), factor_of(k, 64), factor_of(k, 16)); })
      .advises("b is a tile with a row for each of the accumulator's 8 columns");
  in_warpgroup([](K k) { wgmma(sums(k, 8), factor_of(k, 64, f64), factor_of(k, 8, f64)); })
      .advises("only mma multiplies f64");
  in_warpgroup([](K k) { wgmma(sums(k, 40, i32), factor_of(k, 64, i8), factor_of(k, 40, i8)); })
      .advises("past 32, the columns of an i32 accumulator come in sixteens");
}

TEST_CASE("a factor that a wgmma cannot read is refused") {
  in_warpgroup([](K k) { WgmmaFactor(k.s.shared(f16, 4096)[0], {}); })
      .advises("a tile lies in an array with vectors of 16 bytes");
  in_warpgroup([](K k) { WgmmaFactor(room(k)[0], {.rows = 12}); })
      .advises("'rows' must be a multiple of 8 from 8 to 256, not 12");
  in_warpgroup([](K k) { WgmmaFactor(room(k, f32)[0], {.order = MatrixOrder::ColumnMajor}); })
      .advises("only f16 and bf16 can be column-major");
  in_warpgroup([](K k) { WgmmaFactor(room(k)[0], {.swizzle = Swizzle::None}); })
      .advises("'stride' must be a multiple of 16 from 16");
  in_warpgroup([](K k) { WgmmaFactor(k.s.shared(f16, 64, {.vector_size = 8})[0], {}); })
      .advises("the tile spans 8096 bytes");
}

TEST_CASE("roles that do not fit the cube are refused") {
  const auto idle = [](const Int&) {};
  in_warpgroup([&](K k) { split_roles(k.s, {{1, 0, {}}}); }).says("each role needs a body");
  in_warpgroup([&](K k) { split_roles(k.s, {{2, 0, idle}}); })
      .says("these roles take 256 units, and the cube has 128");
  in_warpgroup([&](K k) { split_roles(k.s, {{1, 20, idle}}); })
      .says("cannot use register_budget; 'registers' must be a multiple of 8 from 24 to 256, not 20");
  refusal([&](K k) { split_roles(k.s, {{1, 32, idle}, {2, 240, idle}}); }).with_units(384)
      .says("the budgets of these 3 warpgroups add up to 512 registers; keep them within 504");
}

TEST_CASE("a residency that the GPU lacks, or a second one, is refused") {
  refusal([](K k) { k.s.set_residency(0); }).advises("'cubes' must be from 1 to 16, not 0");
  refusal([](K k) { k.s.set_residency(3); }).with_units(1024)
      .advises("'cubes' must be from 1 to 2, not 3");
  refusal([](K k) { k.s.set_residency(10); }).with_units(200)
      .advises("'cubes' must be from 1 to 9, not 10");
  refusal([](K k) { k.s.set_residency(2); k.s.set_residency(3); })
      .says("this sets a residency of 3, and the kernel has one of 2 already");
  in_warpgroup([](K k) { k.s.set_residency(2); split_roles(k.s, {{1, 64, [](const Int&) {}}}); })
      .says("this sets a residency of 1, and the kernel has one of 2 already");
}

TEST_CASE("a box that TMA cannot copy is refused") {
  refusal([](K k) { TensorMap(k.y, {8}); }).on("sm_80").says("sm_80 has no TMA");
  refusal([](K k) { TensorMap::remainder(k.y, {8}); })
      .advises("a remainder takes a box of two axes or more");
  refusal([](K k) { TensorMap(k.y, {}); }).says("a box has 1 to 5 extents, not 0");
  refusal([](K k) { TensorMap(k.x, {8}); })
      .says("cannot map in<f32x4>; its rank is 2, so the box needs 2 extents");
  refusal([](K k) { TensorMap(k.y, {260}); })
      .says("cannot map out<f32>; 'box0' must be from 1 to 256, not 260");
  refusal([](K k) { TensorMap(k.y, {6}); })
      .says("cannot map out<f32>; a box's row is a multiple of 16 bytes, not 24");
  refusal([](K k) { TensorMap(k.y, {64}, Swizzle::Bytes128); })
      .says("cannot map out<f32>; with this swizzle a box's row is 128 bytes, not 256");
  refusal([](K k) { TensorMap(k.y, {8}).store(room(k)[0], {0}); })
      .advises("it takes the map of a tensor with the array's dtype");
  refusal([](K k) { TensorMap(k.y, {8}).store(room(k, f32)[0], {0, 0}); })
      .says("a corner has a coordinate for each axis; give 1, not 2");
  refusal([](K k) { TensorMap(k.y, {8}).store(k.s.shared(f32, 4)[0], {0}); })
      .advises("the box has 32 bytes, and the array only 16");
  refusal([](K k) { TensorMap(k.x, {1, 4}).store(room(k, f32)[0], {0, 0}); })
      .advises("an In cannot be written");
  refusal([](K k) { TensorMap(k.y, {8}).store(room(k, f32)[0], {0}, CacheHint::L2Only); })
      .advises("TMA never uses L1");
}

TEST_CASE("an im2col map or load that TMA lacks is refused") {
  refusal([](K k) { Im2colMap(k.x, {{}}, 8, 4); })
      .says("cannot slide a 1-D window over a tensor of rank 2");
  check_windowed("sm_80 has no TMA", boxed(8, 4), "sm_80");
  check_windowed("'pixels' must be from 1 to 1024, not 1025", boxed(1025, 4));
  check_windowed("'channels' must be from 1 to 256, not 260", boxed(8, 260));
  check_windowed("a box's row is a multiple of 16 bytes, not 24", boxed(8, 6));
  check_windowed("a box's row is 64 bytes, not 32", boxed(8, 8, Swizzle::Bytes64));
  check_windowed("along axis 1 of a 2-D window, the stride must be from 1 to 8, not 9; ask "
                 "allows_im2col first", sliding({.stride = 9}));
  check_windowed("the filter and the dilation must be 1 or more, not 0 and 1",
                 sliding({.filter = 0}));
  check_windowed("the filter may span 256 elements, and 3 taps that are 128 apart span more",
                 sliding({.filter = 3, .dilation = 128}));
  check_windowed("the padding before must be from -127 to 128, not 129",
                 sliding({.padding_before = 129}));
  check_windowed("with this filter the padding after must be from 1 to 256, not 0",
                 sliding({.filter = 130}));
  check_windowed("give 4 coordinates, not 5", loading(32, 5, 2));
  check_windowed("a tap has an index for each spatial axis; give 2, not 3", loading(32, 4, 3));
  check_windowed("the box has 128 bytes, and the array only 64", loading(16, 4, 2));
}

TEST_CASE("a copy or a barrier that the hardware lacks is refused") {
  refusal([](K k) { copy_async(room(k, f32)[0], k.x, 0); }).on("sm_75")
      .says("sm_75 has no asynchronous copies");
  refusal([](K k) { copy_async(room(k)[0], k.x, 0); })
      .advises("it copies from a tensor with the array's dtype and vector size");
  refusal([](K k) { Mbarriers(k.s, 1, 0); }).advises("'arrivals' must be from 1 to 1048575, not 0");
  refusal([](K k) { Mbarriers(k.s, 1, 1)[0].arrive_expecting(1 << 20); })
      .advises("'bytes' must be from 0 to 1048575, not 1048576");
  refusal([](K k) { Mbarriers(k.s, 1, 1)[0].of_cube(0).wait(0); })
      .advises("a unit can only arrive on another cube's mbarrier");
  refusal([](K k) { named_barrier(k.s, 1, 64); })
      .advises("'units' must be a multiple of 32 from 32 to 32, not 64");
  refusal([](K k) { named_barrier(k.s, 0, 32); }).says("a named barrier's number is from 1 to 15, not 0");
  refusal([](K k) { named_arrive(k.s, 16, 32); }).says("a named barrier's number is from 1 to 15, not 16");
}

TEST_CASE("a tile that cannot be laid out or cut is refused") {
  refusal([](K k) { StridedTile(room(k), 0, {12, 64}); })
      .says("a tile that is row-major needs a multiple of 8 rows, not 12");
  refusal([](K k) { StridedTile(room(k), 0, {8, 96}); }).says("each row of a tile has 192 bytes");
  refusal([](K k) { StridedTile(room(k), 0, {.rows = 8, .columns = 128, .panel_stride = 64}); })
      .says("the panel stride of a tile is 128 bytes");
  refusal([](K k) { StridedTile(room(k), 0, {.rows = 16, .columns = 16, .swizzle = Swizzle::Bytes32, .line_stride = 8}); })
      .says("the line stride of this tile is 0 or its panels' width of 16, not 8");
  refusal([](K k) { StridedTile(k.s.shared(f16, 512, {.vector_size = 3}), 0, {8, 64}); })
      .says("a tile cannot lie in shared<f16x3>");
  refusal([](K k) { return tile_of(k, 16, 64).part({0, 0}, 16, 48); })
      .says("a tile of 16x64 cannot be cut into parts of 16x48");
  refusal([](K k) { return tile_of(k, 16, 64).part({0, 4}, 16, 16); })
      .says("the coordinate 4 is outside this tile, which has 0 to 3 there");
  refusal([](K k) { (void)tile_of(k, 16, 64)[{-1, 0}]; }).says("the coordinate -1 is outside");
  refusal([](K k) { (void)tile_of(k, 16, 64).panel(1); }).says("the coordinate 1 is outside");
  refusal([](K k) { (void)tile_of(k, 16, 32).panel(0); })
      .says("this tile's lines have 32 elements, so it is only part of a panel of 64");
  refusal([](K k) { return tile_of(k, 16, 64).factor(); })
      .says("a factor has 16 columns of f16, not 64");
}

TEST_CASE("a sum that does not suit its team or its tiles is refused") {
  using enum TileTeam;
  refusal([](K k) { TileSum(k.s, Warpgroup, f32, 32, 8); })
      .says("this team cannot hold a sum of 32x8");
  refusal([](K k) { TileSum(k.s, Plane, f16, 16, 16); })
      .says("a TileSum is of f32 or i32, not f16");
  const auto sum = [](K k) { return TileSum(k.s, Plane, f32, 16, 16); };
  refusal([&](K k) { sum(k).expand_multiply(k.s, tile_of(k, 16, 64), tile_of(k, 16, 32)); })
      .says("a sum of 16x16 takes tiles of 16xK and 16xK");
  refusal([&](K k) { sum(k).expand_add(k.s, TileSum(k.s, Plane, f32, 16, 32)); })
      .says("cannot add a sum of 16x32 to one of 16x16");
  refusal([&](K k) { return sum(k).expand_load_factors(k.s, tile_of(k, 16, 32), tile_of(k, 16, 32)); })
      .says("only a plane's sum loads fragments, and from tiles of 16 columns");
  refusal([&](K k) { TileSum(k.s, Plane, f32, 16, 32).expand_multiply(k.s, TileSum(k.s, Plane, f32, 32, 16).expand_load_factors(k.s, tile_of(k, 32, 16), tile_of(k, 16, 16))); })
      .says("this sum of 16x32 cannot multiply 2 and 1 fragments");
  refusal([&](K k) { sum(k).expand_multiply(k.s, std::vector<Number>{}, tile_of(k, 16, 16)); })
      .says("this sum of 16x16 cannot multiply 0 fragments by a tile of 16x16; give it 1 for each 16 columns");
  refusal([&](K k) { sum(k).expand_for_each(k.s, {}); }).says("`visit` is empty");
  const auto first = [](const Number& pair, const Int&, const Int&) { return lane(pair, 0); };
  refusal([&](K k) { sum(k).expand_for_each(k.s, 4, first, first); })
      .says("`finish` gave a vector of 1 for a pair");
  refusal([&](K k) { sum(k).expand_for_each(k.s, 8, {}, {}); })
      .says("cannot visit a sum of 16x16 in runs of 8");
  refusal([&](K k) { sum(k).expand_store(k.s, tile_of(k, 16, 16), 8); })
      .says("cannot store a sum of 16x16 from column 8");
  refusal([&](K k) { sum(k).expand_store(k.s, {room(k, i8), 0, {16, 16}}); })
      .says("cannot store a sum in vectors of 16 i8");
}
// clang-format on

} // namespace
} // namespace kiln::test
