// Barriers that get more or fewer arrivals or bytes than they wait for.
#include "tests/runtime/sim/faulty/faulty.hpp"

#include <kiln/frontend/tensor_map.hpp>

namespace kiln::test {
namespace {

void too_many_bytes_expected(Scope& s, const Stage& k) {
  const Shared staged = s.shared(i32, 32);
  const Mbarriers full(s, 1, 1);
  k.mark();
  full[0].arrive_expecting(k.is_mended ? 128 : 256);
  TensorMap(k.x, {32}).load(staged[0], {0}, full[0]);
  k.mark();
  full[0].wait(0);
}

void too_few_bytes_expected(Scope& s, const Stage& k) {
  const Shared staged = s.shared(i32, 64);
  const TensorMap map(k.x, {32});
  const Mbarriers full(s, 1, 1);
  k.mark();
  full[0].arrive_expecting(k.is_mended ? 256 : 128);
  map.load(staged[0], {0}, full[0]);
  k.mark();
  map.load(staged[32], {32}, full[0]);
  full[0].wait(0);
}

void too_few_arrivals(Scope& s, const Stage& k) {
  const Mbarriers done(s, 1, k.is_mended ? 32 : 33);
  s.barrier();
  done[0].arrive();
  k.mark();
  done[0].wait(0);
}

void too_many_arrivals(Scope& s, const Stage& k) {
  k.mark();
  const Mbarriers done(s, 1, k.is_mended ? 32 : 1);
  s.barrier();
  k.mark();
  done[0].arrive();
  done[0].wait(0);
}

void mbarrier_not_set_up(Scope& s, const Stage& k) {
  k.mark();
  const Mbarriers done(s, 1, 1);
  if (k.is_mended) {
    s.barrier();
  }
  k.mark();
  s.if_(k.i == 32, [&] { done[0].arrive(); });
}

void named_barrier_too_wide(Scope& s, const Stage& k) {
  k.mark();
  s.if_(k.i < 64, [&] { named_barrier(s, 1, k.is_mended ? 64 : 96); });
}

} // namespace

FaultyKernels miscounts() {
  return {
      {"too_many_bytes_expected",
       too_many_bytes_expected,
       {1, 1},
       "expects 256 bytes, and copies bring 128",
       true},
      {"too_few_bytes_expected", too_few_bytes_expected, {1, 1}, "phase gets 256 bytes", true},
      {"too_few_arrivals", too_few_arrivals, {1, 32}, "phase 0 gets 32 of its 33 arrivals", true},
      {"too_many_arrivals", too_many_arrivals, {1, 32}, "one arrival too many", true},
      {"mbarrier_not_set_up", mbarrier_not_set_up, {1, 64}, "may not have been set up", true},
      {"named_barrier_too_wide",
       named_barrier_too_wide,
       {1, 96},
       "only 64 of its 96 units come",
       true},
  };
}

} // namespace kiln::test
