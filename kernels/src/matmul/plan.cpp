// Reads a matmul's strategy, and says what a plan launches.
#include "kernels/src/matmul/cpu_products.hpp"
#include "kernels/src/matmul/kernels.hpp"
#include "kernels/src/matmul/planning.hpp"

#include <fmt/format.h>

#include <numeric>

namespace kiln::detail::matmul {
namespace {

constexpr auto routine_names = std::to_array<std::string_view>(
    {"wgmma", "tma_mma", "tma_fma", "mma", "fma", "thin", "panels", "dots"});

/// The persistent clusters of a routine with TMA.
std::int64_t persistent_clusters(const Target& target, const Plan& plan, const Extents& extents) {
  const Tiling& tiling = plan.tiling;
  const std::int64_t most = std::max(target.multiprocessors * tiling.cubes / tiling.cluster, 1);
  const std::int64_t tiles = tile_count(extents, tiling);
  const std::int64_t work = tiles * plan.splits;
  // As few as finish in as many waves. The idle multiprocessors leave power and L2 to the rest.
  const std::int64_t fewest = work <= most ? work : ceil_div(work, ceil_div(work, most));
  if (extents.batches > 1 && work > most) {
    // With a common factor, some cubes would get only the small tiles at the matrices' edges.
    const std::int64_t waves = ceil_div(work, most);
    for (std::int64_t clusters = most; ceil_div(work, clusters) <= waves + (waves / 16);
         --clusters) {
      if (std::gcd(clusters, tiles / extents.batches) == 1) {
        return clusters;
      }
    }
  }
  // A launch keeps neighbours together only in whole fours or pairs.
  return std::min(round_up(fewest, tiling.cluster > 1 ? 1 : 4), most);
}

Planning planning_of(const Target& target, const Problem& problem, std::string_view strategy) {
  const Extents extents = problem.extents();
  const auto subject = [extents, dtype = problem.a.dtype()] {
    return fmt::format("a matmul of {} with m={}, n={} and k={}", name_of(dtype), extents.m,
                       extents.n, extents.k);
  };
  return {target, problem.a.dtype(), problem, extents, problem.constraints, strategy, {}, subject};
}

} // namespace

std::vector<Knob> Knobs::by_name() {
  return {{"m", &m},           {"n", &n},       {"stages", &stages},  {"cluster", &cluster},
          {"splits", &splits}, {"rows", &rows}, {"columns", &columns}};
}

Plan plan_for(const Target& target, const Problem& problem, std::string_view strategy) {
  Planning planning = planning_of(target, problem, strategy);
  const auto named = parse_strategy("matmul", strategy, routine_names, planning.knobs.by_name());
  return plan_stored(planning, problem,
                     named ? std::optional(static_cast<Routine>(*named)) : std::nullopt);
}

std::vector<Plan> menu_for(const Target& target, const Problem& problem) {
  return stored_menu(planning_of(target, problem, heuristic), problem);
}

Plan general_plan(const Target& target, StorageType dtype, const PlanConstraints& constraints) {
  // The next step's boxes wait in registers, an element in each.
  const bool takes_mma = has_tensor_cores(target, dtype, {.tf32 = constraints.allows_tf32()});
  const int depth = size_of(dtype) == 1 || (takes_mma && size_of(dtype) == 2) ? 32 : 16;
  return {.routine = takes_mma ? Routine::Mma : Routine::Fma,
          .tiling = {.m = 64,
                     .n = 64,
                     .k = depth,
                     .stages = 2,
                     .instruction = takes_mma ? DotInstruction::Mma : DotInstruction::Fma,
                     .units = takes_mma || dtype == f64 ? 128 : 64},
          .is_general = true};
}

Grid grid_of(const Target& target, const Plan& plan, const Extents& extents, StorageType dtype) {
  const Tiling& tiling = plan.tiling;
  const std::int64_t work = tile_count(extents, tiling) * plan.splits;
  const std::int64_t cubes = std::min(work, target.max_cubes.x);
  if (tiling.has_tma) { // Its cubes are persistent, so that a loader runs ahead of the stores.
    return {persistent_clusters(target, plan, extents) * tiling.cluster, tiling.units,
            tiling.cluster};
  }
  switch (plan.routine) {
  case Routine::Mma:
  case Routine::Fma: {
    const std::int64_t resident = std::int64_t{target.multiprocessors} * tiling.cubes;
    return {tiling.is_persistent && tiling.cubes > 1 ? std::min(cubes, resident) : cubes,
            tiling.units};
  }
  case Routine::Panels:
  case Routine::Dots: return {cubes, CpuArithmetic(target, dtype).units};
  default: return {cubes, thin_units};
  }
}

Problem oriented(const Target& target, const Problem& problem) {
  const Extents extents = problem.extents();
  const bool has_tma = target.has(Feature::Warpgroups);
  // A box of wgmma's a has 64 rows or more. If they lie across k, TMA must fill them all.
  constexpr int half_box = 32;
  const bool wastes_boxes = has_tma && size_of(problem.a.dtype()) == 2 && extents.batches == 1 &&
                            extents.m <= half_box && extents.m < extents.n &&
                            !allows_tma_load(problem.a) && allows_tma_load(swapped(problem.a));
  // With a short k, the CPU would spend longer scattering the results than it saves.
  const bool pads_columns = has_tma || (target.is_cpu() && extents.k < least_dots_depth);
  const bool turns = std::min(extents.m, extents.n) <= (pads_columns ? thin_rows : few_rows)
                         ? extents.n < extents.m
                         : wastes_boxes || problem.out.strides()[-2] == 1;
  return turns ? problem.transposed() : problem;
}

std::vector<std::string> matmul_candidates() {
  std::vector<std::string> candidates{std::string(heuristic)};
  for (const char* tile : tuned_tiles) {
    candidates.push_back(fmt::format("wgmma,{},cluster=1", tile));
  }
  for (const char* tile : std::span(tuned_tiles).first(6)) {
    candidates.push_back(fmt::format("wgmma,{},cluster=2", tile));
  }
  candidates.insert(candidates.end(),
                    {"heuristic,splits=1", "heuristic,m=128,n=256", "heuristic,m=128,n=128",
                     "heuristic,m=128,n=128,stages=2", "heuristic,m=128,n=64",
                     "heuristic,m=64,n=64", "panels,m=192,n=256", "panels,m=96,n=256",
                     "panels,m=96,n=128", "panels,m=48,n=64", "panels", "dots"});
  return candidates;
}

std::string describe_knobs(const Plan& plan) {
  const Tiling& tiling = plan.tiling;
  if (plan.routine == Routine::Dots) {
    return fmt::format("splits={}", plan.splits);
  }
  std::string knobs = fmt::format("m={}", tiling.m);
  knobs += plan.routine == Routine::Thin ? "" : fmt::format(",n={}", tiling.n);
  knobs += plan.has_ring() ? fmt::format(",stages={}", tiling.stages) : "";
  knobs += plan.routine == Routine::Wgmma ? fmt::format(",cluster={}", tiling.cluster) : "";
  knobs += fmt::format(",splits={}", plan.splits);
  if (plan.cut) {
    knobs += fmt::format(",{}={}", plan.cut->side == Side::Left ? "rows" : "columns", plan.cut->at);
  }
  return knobs;
}

std::string describe_plan(const Plan& plan) {
  const auto describe_loads = [&](const LoadMode& load_mode) {
    const std::string how =
        plan.tiling.has_tma ? "TMA" : fmt::format("vectors of {}", load_mode.lanes);
    return fmt::format("{}by {} {} k", load_mode.is_repacked ? "repacked, then " : "", how,
                       load_mode.order == MatrixOrder::RowMajor ? "along" : "across");
  };
  return fmt::format("{},{}: the first factor {}, the second {}{}",
                     routine_names.at(static_cast<std::size_t>(plan.routine)), describe_knobs(plan),
                     describe_loads(plan.a), describe_loads(plan.b),
                     plan.cut ? "; the rest with " + describe_knobs(*plan.cut->rest) : "");
}

} // namespace kiln::detail::matmul
