// Kernels that leave out a fence or a wait around a wgmma.
#include "tests/runtime/sim/faulty/faulty.hpp"

#include <kiln/frontend/tensor_map.hpp>
#include <kiln/frontend/warpgroup.hpp>

namespace kiln::test {
namespace {

/// A tile of 64 rows, and a sum of 8 columns.
struct SmallProduct {
  explicit SmallProduct(Scope& s)
      : tile(s.shared(i8, 128, {.vector_size = 16, .name = "tile"})),
        sum(s.local(i32, 1, {.vector_size = 4, .name = "sum"})) {}

  void fill(Scope& s) const {
    tile[s.unit_pos() % 128] = 1;
    proxy_fence(s);
    s.barrier();
  }
  void multiply(bool adds = false, Location at = Location::current()) const {
    wgmma(sum, {tile[0], {.rows = 64, .swizzle = Swizzle::Bytes32}},
          {tile[0], {.rows = 8, .swizzle = Swizzle::Bytes32}}, adds, at);
  }
  void finish(Scope& s, const Stage& k) const {
    wgmma_commit(s);
    wgmma_wait(s, {sum});
    k.y[k.i] = lane(sum[0], 0);
  }

  Shared<Int> tile;
  Local<Int> sum;
};

void tile_without_fence(Scope& s, const Stage& k) {
  const SmallProduct p(s);
  k.mark();
  p.tile[k.i] = 1;
  if (k.is_mended) {
    proxy_fence(s);
  }
  s.barrier();
  wgmma_fence(s, {p.sum});
  k.mark();
  p.multiply();
  p.finish(s, k);
}

void sum_without_fence(Scope& s, const Stage& k) {
  const SmallProduct p(s);
  p.fill(s);
  wgmma_fence(s, {p.sum});
  p.sum[0] = 0;
  if (k.is_mended) {
    wgmma_fence(s, {p.sum});
  }
  k.mark();
  p.multiply(true);
  p.finish(s, k);
}

void sum_never_cleared(Scope& s, const Stage& k) {
  const SmallProduct p(s);
  p.fill(s);
  wgmma_fence(s, {p.sum});
  k.mark();
  p.multiply(!k.is_mended);
  p.finish(s, k);
}

void sum_in_flight(Scope& s, const Stage& k) {
  const SmallProduct p(s);
  p.fill(s);
  wgmma_fence(s, {p.sum});
  k.mark();
  p.multiply();
  if (k.is_mended) {
    wgmma_commit(s);
  }
  wgmma_wait(s, {p.sum});
  k.mark();
  k.y[k.i] = lane(p.sum[0], 0);
}

void tile_in_flight(Scope& s, const Stage& k) {
  const SmallProduct p(s);
  p.fill(s);
  wgmma_fence(s, {p.sum});
  k.mark();
  p.multiply();
  wgmma_commit(s);
  wgmma_wait(s, {p.sum}, k.is_mended ? 0 : 1);
  s.barrier();
  k.mark();
  p.tile[k.i] = 2;
  p.finish(s, k);
}

void part_of_a_warpgroup(Scope& s, const Stage& k) {
  const SmallProduct p(s);
  p.fill(s);
  s.if_(k.i < (k.is_mended ? 128 : 96), [&] {
    k.mark();
    wgmma_fence(s, {p.sum});
    p.multiply();
    p.finish(s, k);
  });
}

} // namespace

FaultyKernels hasty_products() {
  const Grid grid(1, warpgroup_size);
  return {
      {"tile_without_fence", tile_without_fence, grid, "missing fence: this wgmma reads"},
      {"sum_without_fence", sum_without_fence, grid, "no wgmma_fence has named"},
      {"sum_never_cleared", sum_never_cleared, grid, "adds to uninitialised memory"},
      {"sum_in_flight", sum_in_flight, grid, "may still be adding to it"},
      {"tile_in_flight", tile_in_flight, grid, "wait for the wgmma before its stage is released"},
      {"part_of_a_warpgroup", part_of_a_warpgroup, grid, "warpgroup", true},
  };
}

} // namespace kiln::test
