// Races in global memory, and atomics and fences that order too little.
#include "tests/runtime/sim/faulty/faulty.hpp"

namespace kiln::test {
namespace {

using enum MemoryOrder;

void shift_in_place(Scope& s, const Stage& k) {
  k.mark();
  const Int next = k.y[k.i + 1];
  if (k.is_mended) {
    s.plane_barrier();
  }
  k.mark();
  k.y[k.i] = next + 1;
}

void other_planes_result(Scope& s, const Stage& k) {
  k.mark();
  k.y[k.i] = k.x[k.i];
  if (k.is_mended) {
    s.barrier();
  }
  k.mark();
  k.blank[k.i] = k.y[k.i ^ 32];
}

void barrier_across_cubes(Scope& s, const Stage& k) {
  const Int i = s.absolute_pos();
  k.mark();
  k.y[i] = k.x[i];
  s.barrier();
  k.mark();
  k.blank[i] = k.y[i ^ (k.is_mended ? 32 : 64)];
}

void forgotten_cube_offset(Scope& s, const Stage& k) {
  k.mark();
  k.y[k.is_mended ? s.absolute_pos() : k.i] = k.x[s.absolute_pos()];
}

void reversal_in_place(Scope& /*s*/, const Stage& k) {
  k.mark();
  const Int opposite = k.x[63 - k.i];
  k.mark();
  k.y[k.i] = opposite;
}

void relaxed_flag(Scope& s, const Stage& k) {
  s.if_(s.cube_pos() == 0, [&] {
     k.mark();
     k.y[0] = 7;
     atomic_store(k.flags[0], 1, k.is_mended ? Release : Relaxed);
   }).else_([&] {
    s.while_([&] { return atomic_load(k.flags[0], Acquire) == 0; }, [] {});
    k.mark();
    k.y[1] = k.y[0];
  });
}

void last_cube_without_fence(Scope& s, const Stage& k) {
  k.mark();
  k.y[s.cube_pos()] = k.x[s.cube_pos()];
  s.fence();
  s.if_(atomic_add(k.flags[0], 1) == 3, [&] {
    if (k.is_mended) {
      s.fence();
    }
    k.mark();
    k.y[4] = k.y[0] + k.y[1] + k.y[2] + k.y[3];
  });
}

void release_before_barrier(Scope& s, const Stage& k) {
  s.if_(s.cube_pos() == 0, [&] {
     k.mark();
     k.y[k.i] = k.x[k.i];
     if (k.is_mended) {
       s.barrier();
     }
     s.if_(k.i == 0, [&] { atomic_store(k.flags[0], 1, Release); });
   }).else_([&] {
    s.if_(k.i == 0,
          [&] { s.while_([&] { return atomic_load(k.flags[0], Acquire) == 0; }, [] {}); });
    s.barrier();
    k.mark();
    k.blank[k.i] = k.y[k.i];
  });
}

void total_in_last_cube(Scope& s, const Stage& k) {
  k.mark();
  const Int place = atomic_add(k.flags[0], 1);
  k.y[place + 1] = 1;
  k.mark();
  s.if_(k.is_mended ? place == 3 : s.cube_pos() == 3, [&] { k.y[0] = k.flags[0]; });
}

void plain_reset(Scope& s, const Stage& k) {
  k.mark();
  const Int ticket = atomic_add(k.flags[0], 1);
  s.if_(k.i == 31, [&] {
    if (k.is_mended) {
      atomic_store(k.flags[0], ticket + 100);
    } else {
      k.mark();
      k.flags[0] = ticket + 100;
    }
  });
}

void too_narrow_scope(Scope& /*s*/, const Stage& k) {
  k.mark();
  atomic_add(k.y[0], 1, Relaxed, k.is_mended ? MemoryScope::Device : MemoryScope::Cube);
}

void relaxed_lock(Scope& s, const Stage& k) {
  const MemoryOrder taking = k.is_mended ? Acquire : Relaxed;
  s.while_([&] { return atomic_compare_exchange(k.flags[0], 0, 1, taking) != 0; }, [] {});
  k.mark();
  k.y[0] += 1;
  atomic_store(k.flags[0], 0, Release);
}

} // namespace

FaultyKernels races_in_tensors() {
  const auto alias = [](Grid&, Props& props) { props.y = props.x; };
  const std::string unordered = "with no release and acquire at device scope between";
  const std::string unacquired = "with a release but no acquire between";
  return {
      {"shift_in_place", shift_in_place, {1, 32}, "units are not in lockstep"},
      {"other_planes_result", other_planes_result, {1, 64}, "with no barrier between; put one"},
      {"barrier_across_cubes", barrier_across_cubes, {4, 64}, unordered},
      {"forgotten_cube_offset", forgotten_cube_offset, {4, 64}, unordered},
      {.name = "reversal_in_place",
       .body = reversal_in_place,
       .grid = {1, 64},
       .says = " through ",
       .spoil = alias},
      {"relaxed_flag", relaxed_flag, {2, 1}, unordered},
      {"last_cube_without_fence", last_cube_without_fence, {4, 1}, unacquired},
      {"release_before_barrier", release_before_barrier, {2, 64}, unordered},
      {"total_in_last_cube", total_in_last_cube, {4, 1}, "make the plain read an atomic_load"},
      {"plain_reset", plain_reset, {1, 32}, "or make the plain write an atomic_store"},
      {"too_narrow_scope", too_narrow_scope, {4, 32}, "give both atomics device scope"},
      {"relaxed_lock", relaxed_lock, {4, 1}, unacquired},
  };
}

} // namespace kiln::test
