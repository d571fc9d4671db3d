// A matmul for Hopper from the public parts: c = a * b', with a [m, k], b [n, k] and 16-bit floats.
#pragma once

#include <kiln/kiln.hpp>
#include <kiln/tensor_cores.hpp>

namespace hopper {

using namespace kiln;

constexpr int tile_m = 128;
constexpr int tile_n = 256;
constexpr int tile_k = 64;
constexpr int stages = 4;
constexpr int pair = 2;    // The cubes of a cluster. They lie one below the other, and share b.
constexpr int half_m = 64; // The rows of each warpgroup that multiplies.
constexpr int chunk = 64;  // The columns that are stored at a time.

struct Pipeline {
  TensorMap a_map, b_map, c_map;
  StageMemory<> a, b, c;
  Mbarriers full, empty;
  Int m, n, k;
};

inline void for_each_tile(Scope& s, const Pipeline& p, const std::function<void(Int, Int)>& visit) {
  constexpr int band = 8;
  Int down = (p.m - 1) / (pair * tile_m) + 1;
  Int across = (p.n - 1) / tile_n + 1;
  for (Int i : s.range(s.cluster_pos(), down * across, s.cube_count() / pair).unroll(1)) {
    Int first = i / (band * across) * band;
    Int height = min(down - first, band);
    Int rest = i - first * across;
    Int row = (first + rest % height) * pair + s.cube_pos_in_cluster();
    visit(row * tile_m, rest / height * tile_n);
  }
}

inline void load(Scope& s, const Pipeline& p) {
  Int own = s.cube_pos_in_cluster();
  Var step = s.constant(0, index_type);
  for_each_tile(s, p, [&](Int top, Int left) {
    for (Int k : s.range(0, p.k, tile_k).unroll(1)) {
      Int stage = step % stages;
      p.empty[stage].wait(step / stages - 1);
      p.full[stage].arrive_expecting(p.a_map.box_bytes() + (pair * p.b_map.box_bytes()));
      p.a_map.load(p.a.expand_get_tile(s, stage).panel(0), {top, k}, p.full[stage]);
      StridedTile share = p.b.expand_get_tile(s, stage).part({own, 0}, tile_n / pair, tile_k);
      p.b_map.multicast(share.panel(0), {left + own * (tile_n / pair), k}, p.full[stage], 0b11);
      step += 1;
    }
  });
}

inline void store(Scope& s, const Pipeline& p, const TileSum& sum, Int group, Int top, Int left) {
  Bool leads = s.unit_pos() % warpgroup_size == 0;
  for (int column = 0; column < tile_n; column += chunk) {
    StridedTile buffer = p.c.expand_get_tile(s, column / chunk % 2, {group, 0});
    sum.expand_store(s, buffer, column);
    proxy_fence(s);
    s.if_(leads, [&] { wait_for_stores(s, StoreProgress::Read); });
    named_barrier(s, 1 + group, warpgroup_size);
    s.if_(leads, [&] {
      p.c_map.store(buffer.panel(0), {top + group * half_m, left + column});
      commit_stores(s);
    });
  }
}

inline void multiply(Scope& s, const Pipeline& p, Int group) {
  const TileSum sum(s, TileTeam::Warpgroup, f32, half_m, tile_n);
  Int unit = s.unit_pos() % warpgroup_size;
  Var step = s.constant(0, index_type);
  const auto release_previous = [&] {
    s.if_(unit < pair, [&] { p.empty[(step - 1) % stages].of_cube(unit).arrive(); });
  };
  for_each_tile(s, p, [&](Int top, Int left) {
    for (Int k : s.range(0, p.k, tile_k).unroll(1)) {
      Int stage = step % stages;
      p.full[stage].wait(step / stages);
      StridedTile rows = p.a.expand_get_tile(s, stage).part({group, 0}, half_m, tile_k);
      sum.expand_multiply(s, rows, p.b.expand_get_tile(s, stage), k > 0);
      sum.expand_wait(s, 1);
      s.if_(k > 0, release_previous);
      step += 1;
    }
    sum.expand_wait(s);
    release_previous();
    store(s, p, sum, group, top, left);
  });
  wait_for_stores(s, StoreProgress::Read);
}

inline void matmul_kernel(Scope& s, In<Float> a, In<Float> b, Out<Float> c) {
  constexpr auto order = MatrixOrder::RowMajor;
  constexpr auto swizzle = Swizzle::Bytes128;
  const Pipeline p{.a_map{a, {tile_m, tile_k}, swizzle},
                   .b_map{b, {tile_n / pair, tile_k}, swizzle},
                   .c_map{c, {half_m, chunk}, swizzle},
                   .a{s, {a.dtype(), tile_m, tile_k, tile_m, tile_k, order, swizzle, stages}, "a"},
                   .b{s, {b.dtype(), tile_n, tile_k, tile_n, tile_k, order, swizzle, stages}, "b"},
                   .c{s, {c.dtype(), tile_m, chunk, half_m, chunk, order, swizzle, 2}, "c"},
                   .full{s, stages, 1, "full"},
                   .empty{s, stages, 2 * pair, "empty"},
                   .m = c.shape(0),
                   .n = c.shape(1),
                   .k = a.shape(1)};
  s.cluster_barrier();
  await_previous_launch(s);
  allow_next_launch(s);

  const auto loader = [&](Int) {
    s.if_(s.plane_pos() == 0, [&] { s.if_(s.plane_elect(), [&] { load(s, p); }); });
  };
  const auto multiplier = [&](Int group) { multiply(s, p, group); };
  split_roles(s, {{.warpgroups = 1, .registers = 40, .body = loader},
                  {.warpgroups = 2, .registers = 232, .body = multiplier}});
  s.cluster_barrier();
}

inline void matmul(const Stream& stream, const Tensor& a, const Tensor& b, const Tensor& c) {
  static const Kernel kernel{"hopper_matmul", matmul_kernel, {.checked = false}};
  const int cubes = stream.device().target().multiprocessors / pair * pair;
  kernel.launch(stream, Grid(cubes, 3L * warpgroup_size, pair), a, b, c);
}

} // namespace hopper
