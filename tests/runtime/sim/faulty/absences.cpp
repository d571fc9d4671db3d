// Barriers, shuffles and votes that only some units reach.
#include "tests/runtime/sim/faulty/faulty.hpp"

namespace kiln::test {
namespace {

void barrier_in_branch(Scope& s, const Stage& k) {
  k.mark();
  s.if_(k.x[k.i] < (k.is_mended ? 64 : 40), [&] { s.barrier(); });
  k.y[k.i] = 1;
}

void return_before_barrier(Scope& s, const Stage& k) {
  k.mark();
  s.if_(k.x[k.i] >= (k.is_mended ? 64 : 32), [&] { s.return_(); });
  k.mark();
  s.barrier();
  k.y[k.i] = 1;
}

void barrier_on_each_side(Scope& s, const Stage& k) {
  const Int chooser = k.is_mended ? s.cube_pos() : s.plane_pos();
  s.if_(chooser == 0, [&] {
     k.y[k.i] = 1;
     k.mark();
     s.barrier();
   }).else_([&] {
    k.mark();
    s.barrier();
    k.y[k.i] = 2;
  });
}

void uneven_trips(Scope& s, const Stage& k) {
  const Int first = k.is_mended ? s.constant(0, index_type) : k.i;
  for (const Int start : s.range(first, k.x.len() - 156, 64)) {
    k.y[k.i] += k.x[start];
    k.mark();
    s.barrier();
  }
}

void barrier_in_other_lap(Scope& s, const Stage& k) {
  k.mark();
  for (const Int turn : s.range(2)) {
    k.mark();
    s.if_((k.is_mended ? s.cube_pos() : s.plane_pos()) == turn, [&] { s.barrier(); });
  }
  k.y[k.i] = 1;
}

void sum_for_each_class(Scope& s, const Stage& k) {
  const Int label = k.x[k.i] % 4;
  k.mark();
  for (const Int wanted : s.range(s.constant(4, i32))) {
    if (k.is_mended) {
      const Int total = cube_sum(select(label == wanted, k.x[k.i], 0));
      s.if_(label == wanted, [&] { k.y[k.i] = total; });
    } else {
      k.mark();
      s.if_(label == wanted, [&] { k.y[k.i] = cube_sum(k.x[k.i]); });
    }
  }
}

void vote_in_other_outer_lap(Scope& s, const Stage& k) {
  k.mark();
  for (const Int turn : s.range(2)) {
    s.if_((k.is_mended ? s.plane_pos() : k.i % 2) != turn, [&] { s.continue_(); });
    Var left = k.x[k.i] % 3;
    k.mark();
    s.while_([&] { return plane_any(left > 0); }, [&] { left -= 1; });
    k.y[k.i] = left;
  }
}

void shuffle_in_branch(Scope& s, const Stage& k) {
  s.if_(k.x[k.i] < (k.is_mended ? 32 : 20), [&] {
    k.mark();
    k.y[k.i] = plane_shuffle_down(k.x[k.i], 1);
  });
}

void vote_after_and(Scope& /*s*/, const Stage& k) {
  const Bool is_odd = k.x[k.i] % 2 == 1;
  k.mark();
  const Bool found = k.is_mended ? is_odd & plane_any(k.i == 3) : is_odd && plane_any(k.i == 3);
  k.y[k.i] = cast(found, i32);
}

void reduction_under_guard(Scope& s, const Stage& k) {
  const Bool is_inside = k.i < k.x.len() - 192;
  const Int own = s.guard(is_inside, s.constant(0, i32), [&] { return k.x[k.i]; });
  s.if_(is_inside || k.is_mended, [&] {
    k.mark();
    k.y[k.i] = cube_reduce(own, std::plus{});
  });
}

void cluster_barrier_in_one_cube(Scope& s, const Stage& k) {
  k.mark();
  s.if_(s.cube_pos() < (k.is_mended ? 2 : 1), [&] { s.cluster_barrier(); });
  k.y[s.absolute_pos()] = 1;
}

} // namespace

FaultyKernels absences() {
  const std::string cube = "every unit of the cube must reach it";
  const std::string plane = "every unit of the plane must reach it";
  return {
      {"barrier_in_branch",
       barrier_in_branch,
       {1, 64},
       "unit 40 of cube 0 has reached the kernel's end; " + cube},
      {"return_before_barrier",
       return_before_barrier,
       {1, 64},
       "unit 32 of cube 0 has returned at"},
      {"barrier_on_each_side",
       barrier_on_each_side,
       {1, 64},
       "unit 32 of cube 0 waits at the barrier at"},
      {"uneven_trips", uneven_trips, {1, 64}, cube},
      {"barrier_in_other_lap",
       barrier_in_other_lap,
       {1, 64},
       "unit 32 of cube 0 waits there in lap 2; " + cube},
      {"sum_for_each_class", sum_for_each_class, {1, 64}, "must reach it in the same lap"},
      {"vote_in_other_outer_lap", vote_in_other_outer_lap, {1, 40}, plane + " in the same lap"},
      {"shuffle_in_branch", shuffle_in_branch, {1, 32}, plane},
      {"vote_after_and", vote_after_and, {1, 32}, plane},
      {"reduction_under_guard", reduction_under_guard, {1, 96}, cube},
      {"cluster_barrier_in_one_cube",
       cluster_barrier_in_one_cube,
       {2, 32, 2},
       "every unit of the cluster must reach it"},
  };
}

} // namespace kiln::test
