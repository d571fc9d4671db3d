// One barrier a step shows both that this step's stage has landed, and that the last one's is free.
#include "kernels/src/matmul/pipelines.hpp"

#include <kiln/frontend/async_copy.hpp>

namespace kiln::detail::matmul {

void expand_unit_pipeline(Scope& s, const Tiling& tiling, const Schedule& schedule,
                          const UnitLoader& a, const UnitLoader& b, const CubeProduct& product,
                          const Epilogue& epilogue) {
  const StageMemory a_ring(s, ring_config(tiling, tiling.m, a.dtype, a.order), "a");
  const StageMemory b_ring(s, ring_config(tiling, tiling.n, b.dtype, b.order), "b");
  const bool has_groups = s.target().has(Feature::AsyncCopies);
  const int ahead = tiling.stages - 1;
  const auto await_all_but = [&](int pending) {
    if (has_groups) {
      wait_for_copies(s, pending);
    }
    s.barrier();
  };

  for_each_work(s, schedule, tiling, [&](const Work& work) {
    const UnitLoader::Fill fill_a = a.begin(work, work.top);
    const UnitLoader::Fill fill_b = b.begin(work, work.left);
    // It also loads past the last step, since a branch would keep the loads apart from the
    // products.
    const auto load = [&](const Int& step) {
      const Int k = work.first_k + (step * tiling.k);
      LateStores late;
      fill_a(k, a_ring.expand_get_tile(s, step % tiling.stages), late);
      fill_b(k, b_ring.expand_get_tile(s, step % tiling.stages), late);
      if (has_groups) {
        commit_copies(s);
      }
      return [late] {
        for (const auto& store : late) {
          store();
        }
      };
    };

    for (const Int step : s.range(min(work.steps, 1) * ahead).unroll(1)) {
      const auto finish_load = load(step);
      finish_load();
    }
    product.clear();
    for (const Int step : s.range(work.steps).unroll(1)) {
      await_all_but(ahead - 1);
      const auto finish_load = load(step + ahead);
      const StridedTile left = a_ring.expand_get_tile(s, step % tiling.stages);
      product.add(left, b_ring.expand_get_tile(s, step % tiling.stages));
      finish_load();
    }
    await_all_but(0);

    const TileEpilogue finisher(s, epilogue, work);
    product.for_each_pair([&](const Number& pair, const Int& row, const Int& column) {
      finisher.write(pair, row, column);
    });
  });
}

} // namespace kiln::detail::matmul
