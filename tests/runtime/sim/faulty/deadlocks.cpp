// Loops that wait for what never comes.
#include "tests/runtime/sim/faulty/faulty.hpp"

#include <kiln/frontend/barriers.hpp>

namespace kiln::test {
namespace {

void wrong_flag(Scope& s, const Stage& k) {
  s.if_(s.cube_pos() == 0, [&] { atomic_store(k.flags[k.is_mended ? 0 : 1], 1); });
  k.mark();
  s.while_([&] { return atomic_load(k.flags[0]) == 0; }, [] {});
}

void flag_behind_barrier(Scope& s, const Stage& k) {
  s.if_(k.i == 32 && k.is_mended, [&] { atomic_store(k.flags[0], 1); });
  k.mark();
  s.if_(k.i == 0, [&] { s.while_([&] { return atomic_load(k.flags[0]) == 0; }, [] {}); });
  k.mark();
  s.barrier();
  s.if_(k.i == 32, [&] { atomic_store(k.flags[0], 1); });
}

void kept_lock(Scope& s, const Stage& k) {
  k.mark();
  s.while_([&] { return atomic_exchange(k.flags[0], 1, MemoryOrder::Acquire) != 0; }, [] {});
  k.y[0] += 1;
  s.if_(k.y[0] < (k.is_mended ? 9 : 2), [&] { atomic_store(k.flags[0], 0, MemoryOrder::Release); });
}

void oversized_grid_barrier(Scope& s, const Stage& k) {
  s.if_(k.i == 0, [&] {
    atomic_add(k.flags[0], 1);
    k.mark();
    s.while_([&] { return atomic_load(k.flags[0]) < cast(s.cube_count(), i32); }, [] {});
  });
  k.mark();
  s.barrier();
}

void mbarrier_behind_named_barrier(Scope& s, const Stage& k) {
  const Mbarriers done(s, 1, 32);
  s.barrier();
  k.mark();
  s.if_(k.i < 32 && s.cube_pos() == 1, [&] { done[0].wait(0); });
  k.mark();
  s.if_(k.i >> 5 == 1, [&] { named_barrier(s, 1, k.is_mended ? 32 : 64); });
  s.if_(k.i >> 5 == 1, [&] { done[0].arrive(); });
  k.mark();
  s.barrier();
}

void step_of_zero(Scope& s, const Stage& k) {
  k.mark();
  for (const Int i : s.range(0, 4, k.x[k.is_mended ? 1 : 0])) {
    k.y[i] = 1;
  }
}

} // namespace

FaultyKernels deadlocks() {
  const std::string says = "never leaves this loop";
  const auto enlarge = [](Grid& grid, Props&) { grid = Grid(300, 1024); };
  return {
      {"wrong_flag", wrong_flag, {2, 1}, says, true},
      {"flag_behind_barrier", flag_behind_barrier, {1, 64}, says, true},
      {"kept_lock", kept_lock, {4, 1}, says, true},
      {"oversized_grid_barrier",
       oversized_grid_barrier,
       {4, 1024},
       "holds 264 of these cubes at once, so 36 more cannot start",
       true,
       enlarge},
      {"mbarrier_behind_named_barrier",
       mbarrier_behind_named_barrier,
       {2, 96},
       "only 32 of its 64 units come",
       true},
      {"step_of_zero", step_of_zero, {1, 1}, "loops with a step of 0", true},
  };
}

} // namespace kiln::test
