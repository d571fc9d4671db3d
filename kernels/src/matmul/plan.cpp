// Plans a matmul, but for its tile: holds a strategy's knobs against what a routine allows, and
// chooses the routine, how each factor reaches it, and the grid.
#include "kernels/src/matmul/kernels.hpp"

#include <kiln/runtime/layout.hpp>

#include <fmt/format.h>

#include <bit>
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
  const std::int64_t fewest = work <= most ? work : even_part(work, most);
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

/// With more rows, `panels` uses each copied element often enough.
constexpr std::int64_t most_dots_rows = 20;

LoadMode load_mode_in(const Planning& planning, const Tensor& factor, MatrixOrder order,
                      int lanes) {
  const bool has_vectors =
      planning.constraints.lanes != 1 && factor.size() > 0 &&
      allows_vector(order == MatrixOrder::RowMajor ? factor : swapped(factor), lanes);
  return {.order = order, .lanes = has_vectors ? lanes : 1};
}

MatrixOrder order_of(const Tensor& factor) {
  const Dims& strides = factor.strides();
  const bool lies_along_k =
      factor.shape(-2) == 1 ||
      (factor.shape(-1) > 1 && std::abs(strides[-1]) <= std::abs(strides[-2]));
  return lies_along_k ? MatrixOrder::RowMajor : MatrixOrder::ColumnMajor;
}

/// The tensor cores transpose only numbers of 16 bits. Units read f64 for them.
bool may_lie_across_k(StorageType dtype) { return size_of(dtype) == 2 || dtype == f64; }

/// A factor is repacked if TMA cannot take it.
LoadMode tma_load_mode(const Tensor& factor, Routine routine) {
  if (allows_tma_load(factor)) {
    return {};
  }
  if ((routine == Routine::TmaFma || may_lie_across_k(factor.dtype())) &&
      allows_tma_load(swapped(factor))) {
    return {.order = MatrixOrder::ColumnMajor};
  }
  return {.is_repacked = true};
}

BoxFeeds feeds_of(const Problem& problem, Routine routine) {
  return {tma_load_mode(problem.a, routine), tma_load_mode(problem.b, routine)};
}

LoadMode mma_load_mode(const Planning& planning, const Tensor& factor, std::int64_t uses) {
  const int lanes = gathered_lanes(planning.dtype);
  const MatrixOrder order =
      may_lie_across_k(factor.dtype()) ? order_of(factor) : MatrixOrder::RowMajor;
  const LoadMode direct = load_mode_in(planning, factor, order, lanes);
  const bool pays = uses >= uses_to_repack && !planning.constraints.lanes && factor.size() > 0;
  return direct.lanes < lanes && pays ? LoadMode{.lanes = lanes, .is_repacked = true} : direct;
}

LoadMode fma_load_mode(const Planning& planning, const Tensor& factor) {
  return load_mode_in(planning, factor, order_of(factor), gathered_lanes(planning.dtype));
}

/// `dots` takes a factor whose elements are neighbours along k, or else a copy.
LoadMode dots_load_mode(const Tensor& factor) {
  return {.is_repacked = factor.strides()[-1] != 1 && factor.size() > 0};
}

Plan plan_few_rows(const Planning& planning, const Problem& problem) {
  const int lanes = lanes_in_piece(planning.dtype);
  const MatrixOrder order = order_of(problem.b);
  if (order == MatrixOrder::RowMajor && load_mode_in(planning, problem.a, order, lanes).lanes > 1) {
    const LoadMode both = load_mode_in(planning, problem.b, order, lanes);
    return plan_by_units(planning, Routine::Thin, both, both);
  }
  return plan_by_units(planning, Routine::Thin, {}, {.order = order});
}

bool suits_tma(const Planning& planning, const Problem& problem) {
  const Routine routine = planning.routine_with_tma();
  if (!planning.obstacle_to(routine).empty() || planning.constraints.lanes) {
    return false;
  }
  const Extents& extents = planning.extents;
  const auto [a, b, depth, overlap] = feeds_of(problem, routine);
  // Without wgmma, a tile of 16 rows takes longer over a few than memory does.
  const bool is_thin =
      routine != Routine::Wgmma && extents.m <= thin_rows && b.order == MatrixOrder::RowMajor;
  return !is_thin && (extents.n >= uses_to_repack || !a.is_repacked) &&
         (extents.m >= uses_to_repack || !b.is_repacked);
}

Routine choose_routine(const Planning& planning, const Problem& problem) {
  const Extents& extents = planning.extents;
  if (planning.target.is_cpu() && planning.constraints.lanes.value_or(1) == 1) {
    // Turning a factor that lies along k into a panel costs more than a few rows of products.
    return extents.m <= most_dots_rows && extents.k >= least_dots_depth &&
                   !dots_load_mode(problem.b).is_repacked
               ? Routine::Dots
               : Routine::Panels;
  }
  if (!suits_small_cubes(planning)) {
    if (suits_tma(planning, problem)) {
      return planning.routine_with_tma();
    }
    if (extents.m <= (planning.has_tensor_cores() ? thin_rows : few_rows)) {
      return Routine::Thin;
    }
  }
  return planning.has_tensor_cores() ? Routine::Mma : Routine::Fma;
}

Plan plan_routine(const Planning& planning, const Problem& problem, Routine routine) {
  switch (routine) {
  case Routine::Wgmma:
  case Routine::TmaMma:
  case Routine::TmaFma: return plan_with_tma(planning, routine, feeds_of(problem, routine));
  case Routine::Mma:
    return plan_by_units(planning, routine, mma_load_mode(planning, problem.a, planning.extents.n),
                         mma_load_mode(planning, problem.b, planning.extents.m));
  case Routine::Fma:
    return plan_by_units(planning, routine, fma_load_mode(planning, problem.a),
                         fma_load_mode(planning, problem.b));
  case Routine::Panels: return plan_panels(planning, order_of(problem.a), order_of(problem.b));
  case Routine::Dots:
    return plan_dots(planning, dots_load_mode(problem.a), dots_load_mode(problem.b));
  default: return plan_few_rows(planning, problem);
  }
}

} // namespace

bool fits_registers(const Tiling& tiling, StorageType factors) {
  const bool is_wgmma = tiling.instruction == DotInstruction::Wgmma;
  // Planes take equal shares, which may pad each side as far as a power of two.
  const auto held = [&](unsigned side) { return is_wgmma ? side : std::bit_ceil(side); };
  // The sums of f64 take two registers each, and the tensor cores' sums of fp8 are held twice.
  const bool are_double =
      factors == f64 || (is_fp8(factors) && tiling.instruction != DotInstruction::Fma);
  // Of a unit's 232, or 160 with three warpgroups. Without wgmma, the factors need some too.
  const int for_two_warpgroups = are_double ? 192 : 160;
  const int for_wgmma = tiling.units > 2 * warpgroup_size ? 96 : for_two_warpgroups;
  return std::cmp_less_equal(held(tiling.m) * held(tiling.n) * (are_double ? 2 : 1),
                             tiling.units * (is_wgmma ? for_wgmma : 128));
}

void Planning::require(bool condition, std::string_view reason) const {
  if (!condition) {
    refuse_strategy(strategy, fmt::format("{} on {}", subject(), target.name()), reason);
  }
}

int Planning::pick(const std::optional<std::int64_t>& knob, std::string_view name, int otherwise,
                   std::initializer_list<int> allowed) const {
  if (knob && std::ranges::count(allowed, *knob) == 0) {
    require(false, fmt::format("its {} is one of {}", name, fmt::join(allowed, ", ")));
  }
  return static_cast<int>(knob.value_or(otherwise));
}

std::int64_t Planning::splits_for(const Tiling& tiling, std::int64_t cubes, int least_steps) const {
  const std::int64_t steps = ceil_div(extents.k, tiling.k);
  const std::int64_t useful =
      std::min(cubes / std::max<std::int64_t>(tile_count(extents, tiling), 1), steps / least_steps);
  return even_splits(steps, knobs.splits.value_or(useful));
}

int Planning::tile_extent(const std::optional<std::int64_t>& knob, std::string_view name,
                          int otherwise) const {
  if (knob && (*knob % 16 != 0 || *knob > 256)) {
    require(false, fmt::format("its {} is a multiple of 16, up to 256", name));
  }
  return static_cast<int>(knob.value_or(otherwise));
}

void Planning::fit_stages(Tiling& tiling, const std::optional<std::int64_t>& knob,
                          std::int64_t bytes, int most) const {
  constexpr int most_ever = 16;
  const auto stage_bytes = bytes_of(tiling.k, dtype) * (tiling.m + tiling.n);
  const std::int64_t room = std::min<std::int64_t>(bytes / stage_bytes, most_ever);
  tiling.stages = static_cast<int>(knob.value_or(std::clamp<std::int64_t>(room, 1, most)));
  if (tiling.stages > room) {
    require(false, fmt::format("it has room for {} of that tile's stages",
                               std::max<std::int64_t>(room, 0)));
  }
}

Routine Planning::routine_with_tma() const {
  if (dtype == f64) {
    return Routine::TmaMma;
  }
  return has_tensor_cores() ? Routine::Wgmma : Routine::TmaFma;
}

std::string_view Planning::obstacle_to(Routine routine) const {
  constexpr int most_axes = 5;
  if (!target.has(Feature::Warpgroups)) {
    return routine == Routine::Wgmma ? "only sm_90a has wgmma"
                                     : "only sm_90a has a loader with TMA";
  }
  if (routine == Routine::Wgmma && routine != routine_with_tma()) {
    return "wgmma takes no f64, and f32 only with tf32";
  }
  if (routine != Routine::Wgmma && dtype != (routine == Routine::TmaMma ? StorageType(f64) : f32)) {
    return "tma_mma takes only f64, and tma_fma only f32";
  }
  if (destination.out.rank() - destination.row_axes >= most_axes) {
    return "TMA takes three batch axes, once neighbours are merged";
  }
  const bool is_short =
      std::max({extents.batches, extents.m, extents.n, extents.k}) <= longest_mapped_axis;
  return is_short && extents.k > 0 ? "" : "TMA takes extents from 1 to 2^30";
}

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
  const Planning planning = planning_of(target, problem, heuristic);
  const Routine routine = planning.routine_with_tma();
  return planning.obstacle_to(routine).empty()
             ? menu_with_tma(planning, routine, feeds_of(problem, routine))
             : std::vector<Plan>{};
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

std::string describe_loads(const Plan& plan, const LoadMode& load_mode, bool is_repacked) {
  return fmt::format("{}by {}", is_repacked ? "repacked, then " : "",
                     plan.tiling.has_tma ? "TMA" : fmt::format("vectors of {}", load_mode.lanes));
}

std::string describe_plan(const Plan& plan) {
  const auto loads = [&](const LoadMode& load_mode) {
    return describe_loads(plan, load_mode, load_mode.is_repacked) +
           (load_mode.order == MatrixOrder::RowMajor ? " along k" : " across k");
  };
  return fmt::format("{},{}: the first factor {}, the second {}{}",
                     routine_names.at(static_cast<std::size_t>(plan.routine)), describe_knobs(plan),
                     loads(plan.a), loads(plan.b),
                     plan.cut ? "; the rest with " + describe_knobs(*plan.cut->rest) : "");
}

Plan plan_stored(const Planning& planning, const Problem& problem, std::optional<Routine> routine) {
  const Plan plan =
      plan_routine(planning, problem, routine ? *routine : choose_routine(planning, problem));
  planning.require(plan.tiling.has_tma || !(planning.knobs.rows || planning.knobs.columns),
                   "only a routine with TMA takes rows and columns");
  if (const std::optional<int> lanes = planning.constraints.lanes) {
    planning.require(plan.a.lanes == lanes && plan.b.lanes == lanes,
                     fmt::format("it would load vectors of {} and {}, not {}", plan.a.lanes,
                                 plan.b.lanes, *lanes));
  }
  return plan;
}

} // namespace kiln::detail::matmul
