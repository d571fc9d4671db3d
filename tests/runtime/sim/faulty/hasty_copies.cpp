// Kernels that take an asynchronous copy, or the previous launch, for done too soon.
#include "tests/runtime/sim/faulty/faulty.hpp"

#include <kiln/frontend/async_copy.hpp>
#include <kiln/frontend/tensor_map.hpp>

namespace kiln::test {
namespace {

void one_group_too_few(Scope& s, const Stage& k) {
  const Shared staged = s.shared(i32, 64, {.name = "staged"});
  copy_async(staged[k.i], k.x, k.i);
  commit_copies(s);
  k.mark();
  copy_async(staged[k.i + 32], k.x, k.i + 32);
  commit_copies(s);
  wait_for_copies(s, k.is_mended ? 0 : 1);
  k.y[k.i] = staged[k.i];
  k.mark();
  k.y[k.i] += staged[k.i + 32];
}

void anothers_copy(Scope& s, const Stage& k) {
  const Shared staged = s.shared(i32, 64, {.name = "staged"});
  k.mark();
  copy_async(staged[k.i], k.x, k.i);
  commit_copies(s);
  if (k.is_mended) {
    wait_for_copies(s);
  }
  s.barrier();
  wait_for_copies(s);
  k.mark();
  k.y[k.i] = staged[63 - k.i];
}

/// A stage of 32 numbers, its two mbarriers, and maps to fill and to empty it.
struct OneStage {
  OneStage(Scope& s, const Stage& k)
      : from(k.x, {32}), to(k.y, {32}), staged(s.shared(i32, 32, {.name = "staged"})),
        full(s, 1, 1), empty(s, 1, 32) {
    s.barrier();
  }

  TensorMap from;
  TensorMap to;
  Shared<Int> staged;
  Mbarriers full;
  Mbarriers empty;
};

void read_before_mbarrier(Scope& s, const Stage& k) {
  const OneStage p(s, k);
  s.if_(k.i == 0, [&] {
    p.full[0].arrive_expecting(128);
    k.mark();
    p.from.load(p.staged[0], {0}, p.full[0]);
  });
  s.barrier();
  if (k.is_mended) {
    p.full[0].wait(0);
  }
  k.mark();
  k.y[k.i] = p.staged[k.i];
  p.full[0].wait(0);
}

void stage_reused_early(Scope& s, const Stage& k) {
  const OneStage p(s, k);
  for (const Int round : s.range(4)) {
    s.if_(k.i == 32, [&] {
      p.empty[0].wait(round - 1);
      p.full[0].arrive_expecting(128);
      k.mark();
      p.from.load(p.staged[0], {round * 32}, p.full[0]);
    });
    s.if_(k.i < 32, [&] {
      p.full[0].wait(round);
      if (!k.is_mended) {
        p.empty[0].arrive();
      }
      k.mark();
      k.y[round * 32 + k.i] = p.staged[k.i];
      if (k.is_mended) {
        p.empty[0].arrive();
      }
    });
  }
}

void store_without_fence(Scope& s, const Stage& k) {
  const OneStage p(s, k);
  k.mark();
  p.staged[k.i] = 1;
  if (k.is_mended) {
    proxy_fence(s);
  }
  s.barrier();
  k.mark();
  s.if_(k.i == 0, [&] { p.to.store(p.staged[0], {0}); });
  commit_stores(s);
  wait_for_stores(s, StoreProgress::Read);
}

/// Fills the stage, and starts to store it.
void start_store(Scope& s, const Stage& k, const OneStage& p) {
  p.staged[k.i] = 1;
  proxy_fence(s);
  s.barrier();
  k.mark();
  s.if_(k.i == 0, [&] { p.to.store(p.staged[0], {0}); });
  commit_stores(s);
}

void write_under_store(Scope& s, const Stage& k) {
  const OneStage p(s, k);
  start_store(s, k, p);
  wait_for_stores(s, StoreProgress::Read, k.is_mended ? 0 : 1);
  s.barrier();
  k.mark();
  p.staged[k.i] = 2;
  k.flags[k.i] = p.staged[k.i];
  wait_for_stores(s, StoreProgress::Read);
}

void read_of_unfinished_store(Scope& s, const Stage& k) {
  const OneStage p(s, k);
  start_store(s, k, p);
  wait_for_stores(s, k.is_mended ? StoreProgress::Written : StoreProgress::Read);
  k.mark();
  s.if_(k.i == 0, [&] { k.flags[0] = k.y[0]; });
}

void end_under_store(Scope& s, const Stage& k) {
  start_store(s, k, OneStage(s, k));
  wait_for_stores(s, StoreProgress::Read, k.is_mended ? 0 : 1);
}

void early_start(Scope& s, const Stage& k) {
  if (k.is_mended) {
    await_previous_launch(s);
  }
  k.mark();
  const Int value = k.x[k.i];
  await_previous_launch(s);
  k.y[k.i] = value;
}

} // namespace

FaultyKernels hasty_copies() {
  return {
      {"one_group_too_few",
       one_group_too_few,
       {1, 32},
       "may still be writing it; first commit and wait for the copy"},
      {"anothers_copy", anothers_copy, {1, 64}, "pass a barrier if another unit made it"},
      {"read_before_mbarrier", read_before_mbarrier, {1, 32}, "wait on the tma_load's mbarrier"},
      {"stage_reused_early", stage_reused_early, {1, 64}, "race on element", true},
      {"store_without_fence", store_without_fence, {1, 32}, "missing fence: this tma_store reads"},
      {"write_under_store",
       write_under_store,
       {1, 32},
       "may still be reading it; first commit and wait for the store"},
      {"read_of_unfinished_store", read_of_unfinished_store, {1, 32}, "may still be writing it"},
      {"end_under_store", end_under_store, {1, 32}, "ends while this tma_store may still be using"},
      {"early_start", early_start, {1, 32}, "call await_previous_launch first"},
  };
}

} // namespace kiln::test
