// Reads of memory that nothing has written.
#include "tests/runtime/sim/faulty/faulty.hpp"

namespace kiln::test {
namespace {

void half_filled_tile(Scope& s, const Stage& k) {
  const Shared tile = s.shared(i32, 64, {.name = "tile"});
  s.if_(k.i < (k.is_mended ? 64 : 50), [&] { tile[k.i] = k.x[k.i]; });
  s.barrier();
  k.mark();
  k.y[k.i] = tile[63 - k.i];
}

void uncleared_counter(Scope& s, const Stage& k) {
  const Shared count = s.shared(i32, 1, {.name = "count"});
  if (k.is_mended) {
    s.if_(k.i == 0, [&] { count[0] = 0; });
    s.barrier();
  }
  k.mark();
  k.y[k.i] = atomic_add(count[0], 1);
}

void earlier_cubes_memory(Scope& s, const Stage& k) {
  const Shared table = s.shared(i32, 32, {.name = "table"});
  s.if_(s.cube_pos() < (k.is_mended ? 8 : 1), [&] { table[k.i] = k.x[k.i]; });
  s.barrier();
  k.mark();
  k.y[s.absolute_pos()] = table[31 - k.i];
}

void stale_local(Scope& s, const Stage& k) {
  for (const Int trip : s.range(2)) {
    const Local kept = s.local(i32, 2, {.name = "kept"});
    s.if_(trip < (k.is_mended ? 2 : 1), [&] { kept[k.i % 2] = k.x[k.i]; });
    k.mark();
    k.y[k.i] += kept[k.i % 2];
  }
}

void sum_into_empty(Scope& /*s*/, const Stage& k) {
  const Out<Int>& totals = k.is_mended ? k.y : k.blank;
  k.mark();
  totals[k.i] += k.x[k.i];
}

} // namespace

FaultyKernels uninitialised_reads() {
  const std::string says = "reads uninitialised memory: nothing has written element";
  return {
      {"half_filled_tile", half_filled_tile, {1, 64}, says},
      {"uncleared_counter", uncleared_counter, {1, 64}, R"(element 0 of shared<i32> "count")"},
      {"earlier_cubes_memory", earlier_cubes_memory, {8, 32}, says},
      {"stale_local", stale_local, {1, 32}, R"(element 0 of local<i32> "kept")"},
      {"sum_into_empty", sum_into_empty, {1, 64}, "write it first, or start from zeros"},
  };
}

} // namespace kiln::test
