// One barrier a step shows both that this step's stage has landed, and that the last one's is free.
#include "kernels/src/matmul/pipelines.hpp"

#include <kiln/frontend/async_copy.hpp>

namespace kiln::detail::matmul {

void expand_unit_pipeline(Scope& s, const Tiling& tiling, const Schedule& schedule,
                          const UnitLoader& a, const UnitLoader& b, const CubeProduct& product,
                          const Epilogue& epilogue) {
  s.set_residency(1); // Or else the assembler would spill, or delay loads, to fit one more cube.
  const auto new_ring = [&](int rows, const UnitLoader& loader, const char* name) {
    StageMemoryConfig config = ring_config(tiling, rows, loader.dtype, loader.order);
    config.swizzle = product.swizzle;
    config.padding = product.padding;
    return StageMemory(s, config, name);
  };
  const StageMemory a_ring = new_ring(tiling.m, a, "a");
  const StageMemory b_ring = new_ring(tiling.n, b, "b");
  const bool has_groups = s.target().has(Feature::AsyncCopies);
  const int ahead = tiling.stages - 1;
  const auto finish_load = [&](const DeferredCopies& deferred) {
    run_deferred(deferred.stores);
    if (has_groups) {
      commit_copies(s);
    }
  };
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
    const auto start_load = [&](const Int& step, const Int& stage) {
      const Int k = work.first_k + (step * tiling.k);
      DeferredCopies deferred;
      fill_a(k, a_ring.expand_get_tile(s, stage), deferred);
      fill_b(k, b_ring.expand_get_tile(s, stage), deferred);
      return deferred;
    };

    for (const Int step : s.range(min(work.steps, 1) * ahead).unroll(1)) {
      const DeferredCopies deferred = start_load(step, step);
      run_deferred(deferred.copies);
      finish_load(deferred);
    }
    product.clear();
    Var stage = s.constant(0, index_type);
    for (const Int step : s.range(work.steps).unroll(1)) {
      await_all_but(ahead - 1);
      const DeferredCopies deferred =
          start_load(step + ahead, select(stage == 0, ahead, stage - 1));
      const StridedTile left = a_ring.expand_get_tile(s, stage);
      product.add(left, b_ring.expand_get_tile(s, stage), deferred.copies);
      finish_load(deferred);
      stage = select(stage == ahead, 0, stage + 1);
    }
    // No sooner, since the loop has no register to spare.
    const TileEpilogue finisher(s, epilogue, work, {tiling.m, tiling.n});
    product.flush();
    if (finisher.has_stages() && tiling.is_persistent) { // With no step, there has been no barrier.
      s.barrier();
    }
    finisher.fill_stages();
    await_all_but(0);
    product.write(finisher);
  });
}

} // namespace kiln::detail::matmul
