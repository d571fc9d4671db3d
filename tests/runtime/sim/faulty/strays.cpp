// Accesses outside an array, a view or a cluster, off their alignment, and to a cube that is not
// there.
#include "runtime/src/memory/access.hpp"
#include "tests/runtime/sim/faulty/faulty.hpp"

namespace kiln::test {
namespace {

void unguarded_tail(Scope& s, const Stage& k) {
  const Int i = s.absolute_pos();
  k.mark();
  s.if_(i < k.y.len() + (k.is_mended ? 0 : 1), [&] { k.y[i] = 1; });
}

void eager_or(Scope& /*s*/, const Stage& k) {
  const Int i = k.i;
  k.mark();
  const Bool starts = k.is_mended ? i == 0 || k.x[i - 1] < 0 : (i == 0) | (k.x[i - 1] < 0);
  k.y[i] = cast(starts, i32);
}

void copy_input(Scope& /*s*/, const Stage& k) {
  k.mark();
  k.y[k.i] = k.x[k.i];
}

void shared_halo(Scope& s, const Stage& k) {
  const Shared tile = s.shared(i32, 64, {.name = "tile"});
  const Shared after = s.shared(i32, 64, {.name = "after"});
  tile[k.i] = k.x[k.i];
  after[k.i] = k.x[k.i + 64];
  s.barrier();
  k.mark();
  k.y[k.i] = tile[min(k.i + 1, k.is_mended ? 63 : 64)] + after[63 - k.i];
}

void local_table(Scope& s, const Stage& k) {
  const Local table = s.local(i32, 4, {.name = "table"});
  for (int entry = 0; entry < table.len(); ++entry) {
    table[entry] = k.x[entry];
  }
  k.mark();
  k.y[k.i] = table[k.x[k.i] % (k.is_mended ? 4 : 5)];
}

void into_the_next_row(Scope& /*s*/, const Stage& k) {
  const View matrix = View(k.x).reshape({16, 16});
  k.mark();
  k.y[k.i] = matrix[{3, k.i % (k.is_mended ? 16 : 17)}];
}

void past_a_slice(Scope& /*s*/, const Stage& k) {
  const View part = View(k.flags).slice(8, k.is_mended ? 40 : 39);
  k.mark();
  atomic_add(part[k.i], 1);
}

void past_the_cluster(Scope& s, const Stage& k) {
  const Shared staged = s.shared(i32, 32, {.name = "staged"});
  staged[k.i] = k.x[k.i];
  s.cluster_barrier();
  const Shared next = staged.of_cube((s.cube_pos() + 1) % (k.is_mended ? 2 : 3));
  k.mark();
  k.y[s.absolute_pos()] = next[k.i];
  s.cluster_barrier();
}

void unstarted_cube(Scope& s, const Stage& k) {
  const Shared inbox = s.shared(i32, 32, {.name = "inbox"});
  if (k.is_mended) {
    s.cluster_barrier();
  }
  k.mark();
  inbox.of_cube(1 - s.cube_pos())[k.i] = k.x[k.i];
  s.cluster_barrier();
  k.y[s.absolute_pos()] = inbox[k.i];
}

void ended_cube(Scope& s, const Stage& k) {
  const Shared staged = s.shared(i32, 32, {.name = "staged"});
  staged[k.i] = k.x[k.i];
  s.cluster_barrier();
  k.mark();
  k.y[s.absolute_pos()] = staged.of_cube(1 - s.cube_pos())[k.i];
  if (k.is_mended) {
    s.cluster_barrier();
  }
}

} // namespace

FaultyKernels stray_accesses() {
  const auto shorten = [](Grid&, Props& props) { props.x = props.x.slice(0, 0, 60); };
  // No public function makes such a tensor: `vectorized` refuses an address that is not aligned.
  const auto misalign = [](Grid&, Props& props) {
    using detail::Access;
    props.x = Access::tensor(Access::storage(props.x), i32, props.x.address() + 2, {64}, {1});
  };
  return {
      {.name = "misaligned_input",
       .body = copy_input,
       .grid = {1, 64},
       .says = "is not at a multiple of 4 bytes",
       .spoil = misalign},
      {"unguarded_tail",
       unguarded_tail,
       {3, 96},
       R"(writes out of bounds: index 256 of out<i32> "y" is not in [0, 256))"},
      {"eager_or",
       eager_or,
       {1, 32},
       R"(unit 0 of cube 0 reads out of bounds: index -1 of in<i32> "x")"},
      {.name = "past_a_tensors_view",
       .body = copy_input,
       .grid = {1, 64},
       .says = "is not in [0, 60)",
       .spoil = shorten},
      {"shared_halo", shared_halo, {1, 64}, R"(index 64 of shared<i32> "tile" is not in [0, 64))"},
      {"local_table", local_table, {1, 32}, R"(index 4 of local<i32> "table" is not in [0, 4))"},
      {"into_the_next_row", into_the_next_row, {1, 32}, "index 16 is not in [0, 16)"},
      {"past_a_slice", past_a_slice, {1, 32}, "index 31 is not in [0, 31)"},
      {"past_the_cluster", past_the_cluster, {2, 32, 2}, "cube 2 is not in [0, 2)"},
      {"unstarted_cube", unstarted_cube, {2, 32, 2}, "which may not have started"},
      {"ended_cube", ended_cube, {2, 32, 2}, "which may have ended"},
  };
}

} // namespace kiln::test
