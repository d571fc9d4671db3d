// Races in shared memory: within a plane, between planes, and between the cubes of a cluster.
#include "tests/runtime/sim/faulty/faulty.hpp"

namespace kiln::test {
namespace {

void missing_barrier(Scope& s, const Stage& k) {
  const Shared staged = s.shared(i32, 64, {.name = "staged"});
  k.mark();
  staged[k.i] = k.x[k.i];
  if (k.is_mended) {
    s.barrier();
  }
  k.mark();
  k.y[k.i] = staged[63 - k.i];
}

void overwritten_tile(Scope& s, const Stage& k) {
  const Shared tile = s.shared(i32, 64, {.name = "tile"});
  for (const Int start : s.range(0, k.x.len(), 64)) {
    k.mark();
    tile[k.i] = k.x[start + k.i];
    s.barrier();
    k.mark();
    k.y[start + k.i] = tile[63 - k.i];
    if (k.is_mended) {
      s.barrier();
    }
  }
}

void assumed_lockstep(Scope& s, const Stage& k) {
  const Shared sums = s.shared(i32, 32, {.name = "sums"});
  sums[k.i] = k.x[k.i];
  s.barrier();
  for (int half = 16; half > 0; half /= 2) {
    k.mark();
    s.if_(k.i < half, [&] { sums[k.i] += sums[k.i + half]; });
    if (k.is_mended) {
      s.plane_barrier();
    }
  }
  s.if_(k.i == 0, [&] { k.y[0] = sums[0]; });
}

void shuffle_as_barrier(Scope& s, const Stage& k) {
  const Shared staged = s.shared(i32, 32, {.name = "staged"});
  k.mark();
  staged[k.i] = k.x[k.i];
  const Int partner = plane_shuffle_xor(k.i, 1);
  if (k.is_mended) {
    s.plane_barrier();
  }
  k.mark();
  k.y[k.i] = staged[partner];
}

void too_narrow_barrier(Scope& s, const Stage& k) {
  const Shared totals = s.shared(i32, 2, {.name = "totals"});
  const Int total = plane_sum(k.x[k.i]);
  k.mark();
  s.if_(s.plane_elect(), [&] { totals[s.plane_pos()] = total; });
  k.is_mended ? s.barrier() : s.plane_barrier();
  k.mark();
  k.y[k.i] = totals[0] + totals[1];
}

void many_writers(Scope& s, const Stage& k) {
  const Shared chosen = s.shared(i32, 1, {.name = "chosen"});
  k.mark();
  s.if_(k.i % (k.is_mended ? 64 : 32) == 0, [&] { chosen[0] = k.x[k.i]; });
  s.barrier();
  k.y[k.i] = chosen[0];
}

void plain_histogram(Scope& s, const Stage& k) {
  const Shared bins = s.shared(i32, 64, {.name = "bins"});
  bins[k.i] = 0;
  s.barrier();
  if (k.is_mended) {
    atomic_add(bins[k.x[k.i] % 8], 1);
  } else {
    k.mark();
    bins[k.x[k.i] % 8] += 1;
  }
  s.barrier();
  k.y[k.i] = bins[k.i];
}

void late_clearing(Scope& s, const Stage& k) {
  const Shared count = s.shared(i32, 1, {.name = "count"});
  k.mark();
  s.if_(k.i == 63, [&] { count[0] = 0; });
  if (k.is_mended) {
    s.barrier();
  }
  k.mark();
  k.y[k.i] = atomic_add(count[0], 1);
}

void early_total(Scope& s, const Stage& k) {
  const Shared count = s.shared(i32, 1, {.name = "count"});
  s.if_(k.i == 0, [&] { count[0] = 0; });
  s.barrier();
  k.mark();
  k.y[atomic_add(count[0], 1) + 1] = k.x[k.i];
  if (k.is_mended) {
    s.barrier();
  }
  k.mark();
  s.if_(k.i == 63, [&] { k.y[0] = count[0]; });
}

void cube_barrier_in_cluster(Scope& s, const Stage& k) {
  const Shared staged = s.shared(i32, 32, {.name = "staged"});
  s.cluster_barrier();
  k.mark();
  staged[k.i] = k.x[s.absolute_pos()];
  k.is_mended ? s.cluster_barrier() : s.barrier();
  k.mark();
  k.y[s.absolute_pos()] = staged.of_cube(1 - s.cube_pos())[k.i];
  s.cluster_barrier();
}

} // namespace

FaultyKernels races_in_shared_memory() {
  return {
      {"missing_barrier", missing_barrier, {1, 64}, "race on element"},
      {"overwritten_tile", overwritten_tile, {1, 64}, "with no barrier between"},
      {"assumed_lockstep", assumed_lockstep, {1, 32}, "units are not in lockstep"},
      {"shuffle_as_barrier", shuffle_as_barrier, {1, 32}, "units are not in lockstep"},
      {"too_narrow_barrier", too_narrow_barrier, {1, 64}, "with no barrier between; put one"},
      {"many_writers", many_writers, {1, 64}, R"(race on element 0 of shared<i32> "chosen")"},
      {"plain_histogram", plain_histogram, {1, 64}, "or make both atomic"},
      {"late_clearing", late_clearing, {1, 64}, R"(race on element 0 of shared<i32> "count")"},
      {"early_total", early_total, {1, 64}, "or make the plain read an atomic_load"},
      {"cube_barrier_in_cluster",
       cube_barrier_in_cluster,
       {2, 32, 2},
       "with no cluster_barrier between"},
  };
}

} // namespace kiln::test
