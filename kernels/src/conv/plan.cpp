// Chooses a routine, and how the tensors reach it. The matmul's planners choose the tiles.
#include "kernels/src/conv/plan.hpp"

#include <kiln/runtime/layout.hpp>

#include <fmt/format.h>

#include <bit>
#include <numeric>

namespace kiln::detail::conv {
namespace {

using matmul::line_step_bytes;
using matmul::Planning;
using matmul::shortest_step_bytes;

constexpr auto routine_names = std::to_array<std::string_view>(
    {"im2col", "gather", "fma", "matmul", "panels", "stem", "direct", "channels", "groups"});

Planning with_extents(Planning planning, const matmul::Extents& extents) {
  planning.extents = extents;
  return planning;
}

std::string_view obstacle_to_im2col(const Planning& planning, const Problem& problem) {
  if (const std::string_view obstacle = planning.obstacle_to(matmul::Routine::Wgmma);
      !obstacle.empty()) {
    return obstacle;
  }
  if (problem.x.size() == 0 && problem.pixels() > 0) {
    return "TMA takes no empty input";
  }
  if (std::ranges::max(problem.x.shape()) > matmul::longest_mapped_axis) {
    return "an axis of its input is too long for TMA's coordinates";
  }
  return allows_im2col(problem.window)
             ? ""
             : "its stride, padding or filter is beyond what an im2col load takes";
}

/// Sets the packings, and gives the channels that a group then has in the input.
std::int64_t pack_for_boxes(const Problem& problem, Plan& plan) {
  if (const std::optional<Tensor> by_tap = problem.weights_by_tap();
      !by_tap || !allows_tma_load(*by_tap)) {
    plan.weights = aligned_packing(problem.weights);
  }
  // A step that reached into the next group would meet zero weights, but might bring a NaN.
  const int multiple = problem.groups == 1 ? swizzle_piece_bytes : shortest_step_bytes;
  const bool groups_end_at_steps =
      problem.groups == 1 || bytes_of(problem.group_inputs(), problem.dtype()) % multiple == 0;
  if (groups_end_at_steps && allows_tma_load(problem.x)) {
    return problem.group_inputs();
  }
  return plan.x.emplace(aligned_packing(problem.x, problem.groups, multiple)).channels;
}

/// All but the product's plan, and what that takes.
std::pair<Plan, matmul::BoxFeeds> im2col_feeds(const Planning& planning, const Problem& given) {
  const Problem problem = given.with_wide_taps();
  planning.refuse_for(obstacle_to_im2col(planning, problem));
  Plan plan{Routine::Im2col};
  const std::int64_t channels = pack_for_boxes(problem, plan);
  const auto bytes = static_cast<std::uint64_t>(bytes_of(channels, problem.dtype()));
  const std::uint64_t step_bytes =
      problem.groups == 1
          ? std::clamp<std::uint64_t>(std::bit_ceil(bytes), shortest_step_bytes, line_step_bytes)
          : std::gcd(bytes, line_step_bytes);
  const auto depth = static_cast<int>(step_bytes / size_of(problem.dtype()));
  plan.extents = problem.extents(round_up(channels, depth));
  const double overlap = static_cast<double>(plan.extents.batches * plan.extents.m) *
                         static_cast<double>(plan.extents.k) /
                         static_cast<double>(std::max<std::int64_t>(problem.x.size(), 1));
  return {plan, {.depth = depth, .overlap = std::max(overlap, 1.0)}};
}

Plan plan_im2col(const Planning& planning, const Problem& problem) {
  auto [plan, feeds] = im2col_feeds(planning, problem);
  plan.product = plan_with_tma(with_extents(planning, plan.extents), matmul::Routine::Wgmma, feeds);
  return plan;
}

Plan plan_gather(const Planning& planning, const Problem& given, Routine routine) {
  const Problem problem = given.with_wide_taps();
  const StorageType dtype = problem.dtype();
  const int lanes = matmul::gathered_lanes(dtype);
  const bool is_whole = problem.group_inputs() % lanes == 0;
  const bool may_repack =
      !planning.constraints.lanes && problem.x.size() > 0 &&
      std::min(problem.pixels(), problem.group_outputs() * tap_count(problem.window)) >=
          matmul::uses_to_repack;
  const auto load_mode = [&](const Tensor& tensor, std::int64_t groups,
                             std::optional<Packing>& packing) {
    const bool has_vectors = planning.constraints.lanes != 1 && is_whole && tensor.size() > 0 &&
                             allows_vector(tensor, lanes);
    if (!has_vectors && may_repack) {
      packing = aligned_packing(tensor, groups, static_cast<int>(bytes_of(lanes, dtype)));
    }
    return matmul::LoadMode{.lanes = has_vectors || may_repack ? lanes : 1};
  };
  Plan plan{routine};
  const matmul::LoadMode a = load_mode(problem.x, problem.groups, plan.x);
  const matmul::LoadMode b = load_mode(problem.weights, 1, plan.weights);
  plan.extents = problem.extents(plan.x ? plan.x->channels : problem.group_inputs());
  plan.product =
      plan_by_units(with_extents(planning, plan.extents),
                    routine == Routine::Fma ? matmul::Routine::Fma : matmul::Routine::Mma, a, b);
  return plan;
}

Plan plan_panels(const Planning& planning, const Problem& problem) {
  Plan plan{Routine::Panels,
            matmul::plan_panels(planning, MatrixOrder::RowMajor, MatrixOrder::RowMajor),
            planning.extents};
  if (!problem.weights_by_row()) {
    plan.weights = {.groups = 1, .channels = problem.group_inputs(), .is_dense = true};
  }
  if (!has_channels_innermost(problem.x) && problem.x.size() > 0) {
    plan.x = {.groups = problem.groups, .channels = problem.group_inputs()};
  }
  return plan;
}

Plan plan_pointwise(const Planning& planning, const Problem& problem) {
  planning.require(is_pointwise(problem.window),
                   "matmul takes a filter of one tap, with a stride of 1 and no padding");
  const matmul::Problem product = problem.as_matmul(planning.target);
  const Planning own{planning.target,      planning.dtype,    product,        product.extents(),
                     planning.constraints, planning.strategy, planning.knobs, planning.subject};
  return {Routine::Matmul, plan_stored(own, product, std::nullopt), own.extents};
}

/// Whether it is pointwise, and its matrices are whole or long enough to waste little of a tile.
bool suits_matmul(const Target& target, const Problem& problem) {
  constexpr std::int64_t enough_pixels = 512;
  if (!is_pointwise(problem.window)) {
    return false;
  }
  const std::int64_t matrices = problem.as_matmul(target).extents().batches / problem.groups;
  return matrices <= 1 || problem.pixels() / matrices >= enough_pixels;
}

/// It passes over a routine that does not take the knobs which the strategy forces.
Routine choose_routine(const Planning& planning, const Problem& problem, const DirectKnobs& own) {
  const Target& target = planning.target;
  const bool is_free = !planning.constraints.lanes && own.are_free();
  const bool may_take_patches = planning.knobs.are_free();
  const bool may_load_singly = planning.constraints.lanes.value_or(1) == 1;
  const bool is_matmul =
      planning.knobs.rows || planning.knobs.columns || suits_matmul(target, problem);
  if (const Problem wide = problem.with_wide_taps();
      wide.window != problem.window && is_free && obstacle_to_im2col(planning, wide).empty()) {
    return Routine::Im2col;
  }
  if (!is_matmul && may_load_singly && may_take_patches &&
      !(own.height || own.width || own.lanes)) {
    const Problem padded = problem.padded();
    if (is_free && obstacle_to_groups(target, padded).empty()) {
      return Routine::Groups;
    }
    if (obstacle_to_stem(planning, padded).empty() && suits_stem(padded)) {
      return Routine::Stem;
    }
  }
  const bool takes_cpu_routine = target.is_cpu() && may_load_singly;
  if (takes_cpu_routine && may_take_patches && own.are_free() && problem.groups > 1 &&
      obstacle_to_channels(target, problem).empty()) {
    return Routine::Channels;
  }
  if (may_take_patches && obstacle_to_direct(problem).empty() &&
      (!own.are_free() || suits_direct(planning, problem))) {
    return Routine::Direct;
  }
  if (is_matmul) {
    return Routine::Matmul;
  }
  if (takes_cpu_routine) {
    return Routine::Panels;
  }
  if (!planning.constraints.lanes && obstacle_to_im2col(planning, problem).empty()) {
    return Routine::Im2col;
  }
  return planning.has_tensor_cores() ? Routine::Gather : Routine::Fma;
}

Plan plan_routine(const Planning& planning, const Problem& problem, Routine routine,
                  const DirectKnobs& own) {
  const matmul::Knobs& knobs = planning.knobs;
  planning.require(!is_on_patches(routine) || knobs.are_free(),
                   "stem, direct, channels and groups take none of the matmul's knobs");
  planning.require(routine == Routine::Matmul || !(knobs.rows || knobs.columns),
                   "only matmul takes rows and columns");
  planning.require(routine == Routine::Stem || routine == Routine::Direct || !own.cubes,
                   "only stem and direct take cubes");
  planning.require(routine == Routine::Direct || !(own.height || own.width || own.lanes),
                   "only direct takes height, width and lanes");
  switch (routine) {
  case Routine::Im2col: return plan_im2col(planning, problem);
  case Routine::Matmul: return plan_pointwise(planning, problem);
  case Routine::Panels: return plan_panels(planning, problem);
  case Routine::Channels:
    planning.refuse_for(obstacle_to_channels(planning.target, problem));
    return {.routine = routine, .patch = plan_channels(planning.target, problem.padded())};
  case Routine::Groups:
    planning.refuse_for(obstacle_to_groups(planning.target, problem.padded()));
    return {.routine = routine, .patch = plan_groups(problem.padded())};
  case Routine::Stem:
    return {.routine = routine, .patch = plan_stem(planning, problem.padded(), own.cubes)};
  case Routine::Direct:
    return {.routine = routine, .patch = plan_direct(planning, problem.padded(), own)};
  default: return plan_gather(planning, problem, routine);
  }
}

/// `result` is the problem's, merged.
Planning planning_of(const Target& target, const Problem& problem,
                     const matmul::Destination& result, std::string_view strategy) {
  const auto subject = [&] {
    const std::int64_t taps = tap_count(problem.window);
    return fmt::format("a conv of {} from {} to {} channels with {} tap{}",
                       name_of(problem.dtype()), problem.x.shape()[-1], problem.weights.shape()[0],
                       taps, taps == 1 ? "" : "s");
  };
  const matmul::Extents extents = problem.extents(problem.group_inputs());
  return {target, problem.dtype(), result, extents, problem.constraints, strategy, {}, subject};
}

} // namespace

Plan plan_for(const Target& target, const Problem& problem, std::string_view strategy) {
  const matmul::Destination result = problem.merged(problem.groups);
  Planning planning = planning_of(target, problem, result, strategy);
  DirectKnobs patch;
  std::vector<Knob> knobs = planning.knobs.by_name();
  knobs.insert(knobs.end(), {{"height", &patch.height},
                             {"width", &patch.width},
                             {"lanes", &patch.lanes},
                             {"cubes", &patch.cubes}});
  const std::optional<std::size_t> named = parse_strategy("conv", strategy, routine_names, knobs);
  const Routine routine =
      named ? static_cast<Routine>(*named) : choose_routine(planning, problem, patch);
  Plan plan = plan_routine(planning, problem, routine, patch);
  plan.are_weights_ready =
      plan.weights && already_packed(problem.weights, problem.weight_gaps, *plan.weights);
  if (const std::optional<int> forced = problem.constraints.lanes) {
    const int lanes =
        routine == Routine::Direct ? plan.patch.direct.input_lanes : plan.product.a.lanes;
    planning.require(lanes == forced,
                     fmt::format("it would load vectors of {}, not {}", lanes, *forced));
  }
  return plan;
}

Plan general_plan(const Target& target, const Problem& problem) {
  const matmul::Plan product = matmul::general_plan(target, problem.dtype(), problem.constraints);
  return {product.routine == matmul::Routine::Mma ? Routine::Gather : Routine::Fma, product,
          problem.extents(problem.group_inputs())};
}

std::vector<Plan> with_other_tiles(const Target& target, const Problem& problem, Plan plan) {
  if (!plan.product.tiling.has_tma) {
    return {};
  }
  const matmul::Destination result = problem.merged(problem.groups);
  const Planning planning =
      with_extents(planning_of(target, problem, result, heuristic), plan.extents);
  const std::vector<matmul::Plan> products =
      plan.routine == Routine::Matmul
          ? menu_for(target, problem.as_matmul(target))
          : menu_with_tma(planning, matmul::Routine::Wgmma, im2col_feeds(planning, problem).second);
  std::vector<Plan> plans;
  for (const matmul::Plan& product : products) {
    if (product.splits <= ceil_div(plan.extents.k, product.tiling.k)) { // None may be empty.
      plan.product = product;
      plans.push_back(plan);
    }
  }
  return plans;
}

std::vector<std::string> conv_candidates() {
  std::vector<std::string> candidates{std::string(heuristic)};
  const auto add = [&](const char* tile) {
    candidates.push_back(fmt::format("heuristic,{},cluster=1", tile));
  };
  std::ranges::for_each(matmul::tuned_tiles, add);
  // Layers have fewer channels than a matmul has columns. The last three tiles are swapped.
  std::ranges::for_each(std::array{"m=64,n=256", "m=256,n=64", "m=192,n=64", "m=128,n=48",
                                   "m=256,n=32", "m=128,n=32", "m=256,n=16", "m=96,n=128",
                                   "m=160,n=128", "m=144,n=256"},
                        add);
  candidates.insert(candidates.end(),
                    {"heuristic,cluster=2", "heuristic,splits=1", "im2col", "gather", "matmul",
                     "stem", "stem,cubes=1", "stem,cubes=3", "direct",
                     "direct,height=2,width=2,cubes=3", "direct,height=4,width=2",
                     "direct,height=2,width=4", "direct,height=1,width=8",
                     "direct,height=2,width=2,lanes=8", "panels,m=192,n=128", "panels,m=96,n=256",
                     "panels,m=96,n=64", "panels", "channels"});
  return candidates;
}

std::string describe_plan(const Plan& plan) {
  const std::string_view name = routine_names.at(static_cast<std::size_t>(plan.routine));
  const PatchTiling& patch = plan.patch;
  if (plan.routine == Routine::Stem) {
    return fmt::format("{},cubes={}: {}x{} pixels and {} channels for each cube", name,
                       patch.residency, patch.height, patch.width, patch.channels);
  }
  if (plan.routine == Routine::Channels || plan.routine == Routine::Groups) {
    return fmt::format("{}: {} pixels across and {} channels at a time", name, patch.width,
                       patch.channels);
  }
  if (plan.routine == Routine::Direct) {
    return fmt::format(
        "{},height={},width={},lanes={},cubes={}: {} channels for each cube, and the "
        "input by vectors of {}",
        name, patch.height, patch.width, patch.direct.lanes, patch.residency, patch.channels,
        patch.direct.input_lanes);
  }
  const std::string knobs = describe_knobs(plan.product);
  if (plan.routine == Routine::Matmul) {
    return fmt::format("{},{}: as {}", name, knobs, matmul::describe_plan(plan.product));
  }
  return fmt::format(
      "{},{}: the input {}, the weights {}", name, knobs,
      describe_loads(plan.product, plan.product.a, plan.x.has_value()),
      describe_loads(plan.product, plan.product.b, plan.weights && !plan.are_weights_ready));
}

} // namespace kiln::detail::conv
