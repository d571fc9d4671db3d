// Signed overflow, and division by zero.
#include "tests/runtime/sim/faulty/faulty.hpp"

namespace kiln::test {
namespace {

void signed_hash(Scope& /*s*/, const Stage& k) {
  constexpr int multiplier = 0x1e3779b9;
  k.mark();
  k.y[k.i] = k.is_mended ? wrapping_multiply(k.x[k.i], multiplier) : k.x[k.i] * multiplier;
}

void narrow_total(Scope& s, const Stage& k) {
  Var total = s.constant(0, k.is_mended ? i32 : i16);
  for (const Int i : s.range(k.x.len())) {
    k.mark();
    total += cast(k.x[i] * 2, total.dtype());
  }
  k.y[0] = cast(total, i32);
}

void abs_of_lowest(Scope& /*s*/, const Stage& k) {
  const Int byte = cast(k.x[k.i], i8);
  k.mark();
  k.y[k.i] = cast(abs(cast(byte, k.is_mended ? i16 : i8)), i32);
}

void mean_of_nothing(Scope& /*s*/, const Stage& k) {
  const Int count = k.x[k.i];
  k.mark();
  k.y[k.i] = 1000 / (k.is_mended ? max(count, 1) : count);
}

void select_as_guard(Scope& s, const Stage& k) {
  const Int d = k.x[k.i];
  const auto rest = [&] {
    k.mark();
    return 1000 % d;
  };
  k.y[k.i] = k.is_mended ? s.guard(d != 0, d, rest) : select(d != 0, rest(), d);
}

void counter_past_its_range(Scope& s, const Stage& k) {
  const Int stop = cast(k.x[127], k.is_mended ? i16 : i8);
  k.mark();
  for (const Int i : s.range(0, stop, 2)) {
    k.y[0] += cast(i, i32);
  }
}

} // namespace

FaultyKernels bad_arithmetic() {
  return {
      {"signed_hash",
       signed_hash,
       {1, 32},
       "unit 5 of cube 0 overflows i32 in multiply(5, 506952121)"},
      {"narrow_total", narrow_total, {1, 1}, "overflows i16 in add(32580, 362)"},
      {"abs_of_lowest", abs_of_lowest, {1, 256}, "overflows i8 in abs(-128)"},
      {"mean_of_nothing", mean_of_nothing, {1, 32}, "unit 0 of cube 0 divides 1000 by zero"},
      {"select_as_guard", select_as_guard, {1, 32}, "divides 1000 by zero"},
      {"counter_past_its_range", counter_past_its_range, {1, 1}, "past the range of i8", true},
  };
}

} // namespace kiln::test
