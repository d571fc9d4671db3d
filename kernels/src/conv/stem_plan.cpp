// Shapes the stem's patch, and sees whether its input and its weights have room.
#include "kernels/src/conv/stem.hpp"

#include <bit>

namespace kiln::detail::conv {
namespace {

/// Longer pixels make good use of a step of the other routines.
constexpr std::int64_t most_slots = 4;
/// The steps along k are all unrolled.
constexpr std::int64_t most_steps = 40;
/// The registers for the next patch's input, and the steps whose fragments are held at once, at
/// four registers each. A unit has 128 registers when two cubes are resident.
constexpr std::int64_t input_registers = 36;
constexpr std::int64_t most_steps_in_round = 5;

std::int64_t slots_of(const Problem& problem) {
  return ceil_div(bytes_of(problem.group_inputs(), problem.dtype()), slot_bytes);
}

std::int64_t steps_of(const Problem& problem) {
  return ceil_div(tap_count(problem.window) * slots_of(problem), slots_in_step);
}

/// As near to a square as the result's height allows, since that has the least input.
PatchShape patch_of(const Problem& problem) {
  constexpr std::int64_t tallest = 16;
  const auto height = static_cast<int>(
      std::bit_ceil(static_cast<unsigned>(std::min(problem.result.out.shape()[-3], tallest))));
  return {.height = height,
          .width = patch_units / height,
          .channels = problem.weights.shape()[0] > 32 ? 64 : 32};
}

} // namespace

std::string_view obstacle_to_stem(const matmul::Planning& planning, const Problem& problem) {
  if (!planning.target.has(Feature::TensorCores)) {
    return "the cpu has no tensor cores";
  }
  if (!planning.has_tensor_cores()) {
    return "this GPU's tensor cores do not take that dtype, and f32 needs tf32";
  }
  if (problem.dtype() == f64) {
    return "stem takes no f64";
  }
  if (problem.groups > 1 || slots_of(problem) < 1 || slots_of(problem) > most_slots) {
    return "stem takes one group, with 1 to 32 bytes of channels";
  }
  if (steps_of(problem) > most_steps) {
    return "stem has no room for the weights of so large a filter";
  }
  const PatchShape patch = patch_of(problem);
  const Window& window = problem.window;
  const std::int64_t pixels = window[0].filter * positions_under(window[1], patch.height) *
                              positions_under(window[2], patch.width);
  // With the steps that may pad the last round.
  const std::int64_t weight_slots =
      (steps_of(problem) + most_steps_in_round) * slots_in_step * patch.channels;
  const bool fits = ceil_div(pixels, patch_units) * problem.group_inputs() <= input_registers &&
                    (((2 * pixels * slots_of(problem)) + weight_slots) * slot_bytes) +
                            planning.destination.staged_bytes(patch.channels) <=
                        planning.target.max_shared_bytes;
  return fits ? "" : "stem has no room for the input under a patch";
}

bool suits_stem(const Problem& problem) {
  constexpr std::int64_t enough_outputs = 8;
  const Dims& shape = problem.result.out.shape();
  const PatchShape patch = patch_of(problem);
  const auto share = [](std::int64_t extent, std::int64_t part) {
    return static_cast<double>(extent) / static_cast<double>(round_up(extent, part));
  };
  // A patch never spans images. The shorter the pixels, the more the other routines waste too.
  const double least_share = static_cast<double>(slots_of(problem)) / (2 * most_slots);
  return problem.group_outputs() >= enough_outputs &&
         share(shape[-3], patch.height) * share(shape[-2], patch.width) >= least_share;
}

StemTiling plan_stem(const matmul::Planning& planning, const Problem& problem,
                     const std::optional<std::int64_t>& cubes) {
  planning.refuse_for(obstacle_to_stem(planning, problem));
  PatchShape patch = patch_of(problem);
  patch.residency = planning.pick(cubes, "cubes", 2, {1, 2, 3, 4});
  const std::int64_t steps = steps_of(problem);
  return {.patch = patch,
          .inputs = static_cast<int>(problem.group_inputs()),
          .slots = static_cast<int>(slots_of(problem)),
          .steps = static_cast<int>(steps),
          .steps_in_round = static_cast<int>(ceil_div(steps, ceil_div(steps, most_steps_in_round))),
          .input_rows = static_cast<int>(positions_under(problem.window[1], patch.height)),
          .input_columns = static_cast<int>(positions_under(problem.window[2], patch.width))};
}

} // namespace kiln::detail::conv
