// Gives each unit the largest patch whose pixels fit its registers.
#include "kernels/src/conv/direct.hpp"

#include <kiln/runtime/layout.hpp>

#include <numeric>
#include <set>

namespace kiln::detail::conv {
namespace {

/// Beyond it, the padded tiles of the tensor cores are faster.
constexpr std::int64_t most_group_channels = 16;
/// This limit leaves room for the bias stages, and for two cubes on any GPU.
constexpr std::int64_t most_staged_bytes = 28 << 10;
/// The registers for the pixels, and for the sums, out of the 128 that each unit has when two cubes
/// are resident.
constexpr std::int64_t pixel_registers = 48;
constexpr std::int64_t sum_registers = 32;
/// Unrolling more gives little more reuse.
constexpr std::int64_t most_tap_rows = 3;
constexpr std::int64_t most_tap_columns = 7;

std::int64_t staged_bytes_per_channel(const Problem& problem) {
  return bytes_of(tap_count(problem.window) * problem.group_inputs(), sum_dtype(problem.dtype()));
}

/// The input's positions that so many outputs need of so many taps.
std::int64_t positions(const WindowAxis& along, int outputs, int taps) {
  std::set<std::int64_t> all;
  for (int i = 0; i < outputs * taps; ++i) {
    all.insert((i / taps * along.stride) + (i % taps * along.dilation));
  }
  return std::ssize(all);
}

Sources sources_of(const Problem& problem, int lanes) {
  if (problem.group_inputs() == 1 && problem.group_outputs() == 1 &&
      allows_vector(problem.x, lanes)) {
    return Sources::SameVector;
  }
  return problem.groups == 1 || problem.group_outputs() % lanes == 0 ? Sources::SameGroup
                                                                     : Sources::Scattered;
}

int input_lanes(const Problem& problem, const DirectTiling& tiling) {
  constexpr int most_inputs = 4; // More would unroll too many products.
  switch (tiling.sources) {
  case Sources::SameVector: return tiling.lanes;
  case Sources::SameGroup:
    return std::gcd(std::gcd(tiling.group_inputs, most_inputs), widest_vector(problem.x));
  default: return 1;
  }
}

/// The widest slice that has room and adds the least padding. Each starts at a whole sector.
int choose_channels(const Problem& problem, const DirectTiling& tiling) {
  // Each cube first stages its slice's weights, and a small image has few patches to repay that.
  constexpr std::int64_t small_image_pixels = 256;
  const Dims& shape = problem.result.out.shape();
  const std::int64_t most = shape[-3] * shape[-2] <= small_image_pixels ? 32 : 64;
  constexpr std::int64_t sector = 16;
  const std::int64_t room = std::min(most_staged_bytes / staged_bytes_per_channel(problem), most) /
                            tiling.lanes * tiling.lanes;
  const std::int64_t outputs = std::max<std::int64_t>(problem.weights.shape()[0], 1);
  if (!tiling.channels_adjoin) {
    return tiling.lanes;
  }
  const std::int64_t even = ceil_div(outputs, ceil_div(outputs, room));
  const std::int64_t multiple = even > sector ? sector : tiling.lanes;
  return static_cast<int>(std::min(round_up(even, multiple), room));
}

std::int64_t registers_of_sums(const Problem& problem, int height, int width, int lanes) {
  return std::int64_t{height} * width * lanes * (problem.dtype() == f64 ? 2 : 1);
}

/// Whether a unit loops over the filter's rows, and so shares pixels only along a row of its patch.
bool is_by_rows(const Problem& problem, const DirectTiling& tiling) {
  return tiling.channels_adjoin && problem.window[1].filter > most_tap_rows;
}

void choose_patch(const Problem& problem, DirectTiling& tiling) {
  const std::int64_t loads = tiling.sources == Sources::Scattered ? tiling.lanes : 1;
  const std::int64_t each = loads * ceil_div(bytes_of(tiling.input_lanes, problem.dtype()), 4);
  const auto fits = [&](int height, int width) {
    const Dims& shape = problem.result.out.shape();
    return height < 2 * shape[-3] && width < 2 * shape[-2] &&
           registers_of_sums(problem, height, width, tiling.lanes) <= sum_registers &&
           each * positions(problem.window[1], height, tiling.tap_rows) *
                   positions(problem.window[2], width, tiling.tap_columns) <=
               pixel_registers;
  };
  if (!fits(1, 1)) {
    tiling.tap_rows = 1;
  }
  for (int round = 0; round < 3; ++round) {
    // Where neighbouring units take neighbouring patches, wide ones would scatter their loads.
    const bool may_widen = tiling.channels_adjoin || tiling.patch.width == 1;
    tiling.patch.width *= may_widen && fits(tiling.patch.height, 2 * tiling.patch.width) ? 2 : 1;
    tiling.patch.height *=
        !is_by_rows(problem, tiling) && fits(2 * tiling.patch.height, tiling.patch.width) ? 2 : 1;
  }
}

} // namespace

std::string_view obstacle_to_direct(const Problem& problem) {
  if (problem.group_inputs() < 1 || problem.group_inputs() > most_group_channels) {
    return "direct takes 1 to 16 input channels in each group";
  }
  return 2 * staged_bytes_per_channel(problem) <= most_staged_bytes
             ? ""
             : "direct has no room for the weights of so large a filter";
}

bool suits_direct(const Problem& problem) {
  return problem.group_outputs() <= most_group_channels ||
         (problem.group_inputs() == 1 && problem.groups > 1);
}

DirectTiling plan_direct(const matmul::Planning& planning, const Problem& problem,
                         const DirectKnobs& knobs) {
  planning.refuse_for(obstacle_to_direct(problem));
  const auto unrolled = [](const WindowAxis& along, std::int64_t most) {
    return static_cast<int>(along.filter <= most ? along.filter : 1);
  };
  DirectTiling tiling{.tap_rows = unrolled(problem.window[1], most_tap_rows),
                      .tap_columns = unrolled(problem.window[2], most_tap_columns),
                      .group_inputs = static_cast<int>(problem.group_inputs()),
                      .channels_adjoin = has_channels_innermost(problem.x)};
  const std::int64_t room = most_staged_bytes / staged_bytes_per_channel(problem);
  const bool takes_four = tiling.channels_adjoin && room >= 4 && problem.weights.shape()[0] > 2 &&
                          problem.dtype() != f64 && sources_of(problem, 4) != Sources::Scattered;
  const bool takes_eight = is_by_rows(problem, tiling) && room >= 8 &&
                           size_of(problem.dtype()) == 2 && !planning.target.is_cpu() &&
                           !knobs.height && !knobs.width && !planning.constraints.lanes &&
                           sources_of(problem, 8) == Sources::SameVector;
  const int fewer = takes_four ? 4 : 2;
  tiling.lanes = planning.pick(knobs.lanes, "lanes", takes_eight ? 8 : fewer, {2, 4, 8});
  planning.require(tiling.lanes <= room, "there is no room for the weights of so many lanes");
  tiling.sources = sources_of(problem, tiling.lanes);
  tiling.input_lanes = input_lanes(problem, tiling);
  tiling.patch.channels = choose_channels(problem, tiling);
  tiling.patch.at_once = patch_units / tiling.vectors(); // Any further units only help to stage.
  choose_patch(problem, tiling);
  tiling.patch.height = planning.pick(knobs.height, "height", tiling.patch.height, {1, 2, 4, 8});
  tiling.patch.width = planning.pick(knobs.width, "width", tiling.patch.width, {1, 2, 4, 8});
  planning.require(registers_of_sums(problem, tiling.patch.height, tiling.patch.width,
                                     tiling.lanes) <= 2 * sum_registers,
                   "the sums of that patch do not fit in registers");
  tiling.patch.residency =
      planning.pick(knobs.cubes, "cubes", tiling.channels_adjoin ? 2 : 3, {1, 2, 3, 4});
  return tiling;
}

} // namespace kiln::detail::conv
