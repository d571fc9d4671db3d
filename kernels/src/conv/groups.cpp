// A cube stages the input under a patch, for 64 channels. Each plane keeps the weights of 8 outputs
// in registers. Its k counts *slots*: the vectors of its group in each tap, four to a round.
#include "kernels/src/conv/groups.hpp"

#include <kiln/frontend/async_copy.hpp>
#include <kiln/frontend/barriers.hpp>
#include <kiln/frontend/fragments.hpp>
#include <kiln/runtime/layout.hpp>

#include <bit>

namespace kiln::detail::conv {
namespace {

constexpr int cube_vectors = patch_units / 32;
constexpr int patch_pixels = 128;
constexpr int slots_in_round = 4;
/// The weights of so many take 28 registers.
constexpr int most_group_slots = 28;
/// They leave room for two cubes on any GPU that has the instructions.
constexpr std::int64_t most_staged_pixels = 304;

/// What a unit holds for one round.
struct Round {
  /// From the first vector of a pixel's window in shared memory.
  Int distance;
  /// The last round may have fewer slots than units. Their factors are both zeros.
  Bool exists;
  Number weights;
};

/// The tensor cores pair the factors' elements by unit, so a unit's k may be its whole slot.
Number add_round(const Number& upper, const Number& lower, const Number& weights, const Number& sum,
                 int first = 0) {
  if (first == group_lanes) {
    return sum;
  }
  const Number a =
      join({lane_slice(upper, first, first + 2), lane_slice(lower, first, first + 2),
            lane_slice(upper, first + 2, first + 4), lane_slice(lower, first + 2, first + 4)});
  return add_round(upper, lower, weights, mma(a, lane_slice(weights, first, first + 4), sum),
                   first + 4);
}

} // namespace

void groups_kernel(Scope& s, In<Number> x, In<Number> weights, const matmul::Epilogue& epilogue,
                   const Patches& patches, const GroupTiling& tiling, const Window& window) {
  const PatchShape& shape = tiling.patch;
  s.set_residency(shape.residency);
  await_previous_launch(s);
  allow_next_launch(s);
  const int vectors = tiling.group_channels / group_lanes;
  // A spare group after each pixel spreads neighbours over the banks.
  const int pixel_pitch = cube_vectors + vectors;
  const std::int64_t columns = positions_under(window[2], shape.width);
  const std::int64_t pixels = positions_under(window[1], shape.height) * columns;
  const Shared<Number> input =
      s.shared(x.dtype(), pixels * pixel_pitch, {.vector_size = group_lanes, .name = "input"});
  const matmul::TileEpilogue finisher = slice_epilogue(s, epilogue, patches, shape);
  const Int channel = first_channel(s, patches, shape);
  const Int own_row = s.unit_pos_in_plane() / slots_in_round;
  const Int own_slot = s.unit_pos() % slots_in_round;
  const Int output = min(channel + (s.plane_pos() * group_lanes) + own_row, weights.shape(0) - 1);

  const std::int64_t slots = tap_count(window) * vectors;
  std::vector<Round> rounds;
  for (int first = 0; first < slots; first += slots_in_round) {
    const Int slot = min(own_slot + first, slots - 1);
    const Int tap = slot / vectors;
    const Int start = (output * weights.stride(0)) + tap_offset(weights, window, tap);
    std::vector<Number> elements;
    for (int lane = 0; lane < group_lanes; lane += weights.vector_size()) {
      const Int input_channel = (slot % vectors * group_lanes) + lane;
      elements.push_back(weights[matmul::subscript_in(weights, start, input_channel)]);
    }
    const Int pixel = (tap / window[2].filter * (window[1].dilation * columns)) +
                      (tap % window[2].filter * window[2].dilation);
    const Bool exists = own_slot + first < slots;
    rounds.push_back(
        {(pixel * pixel_pitch) + (s.plane_pos() / vectors * vectors) + (slot % vectors), exists,
         select(exists, join(elements), 0)});
  }
  finisher.fill_stages();

  for (const Int number :
       s.range(s.cube_pos() / patches.slices, patches.count, s.cube_count() / patches.slices)
           .unroll(1)) {
    const Patch patch(patches, shape, number);
    const Int vector = s.unit_pos() % cube_vectors;
    const Int own_channel = channel + (vector * group_lanes);
    const GuardedOffset plane = offset_along(x, 0, patch.origin(window, 0));
    for (const Int pixel :
         s.range(s.unit_pos() / cube_vectors, pixels, patch_units / cube_vectors)) {
      const GuardedOffset row = offset_along(x, 1, patch.origin(window, 1) + (pixel / columns));
      const GuardedOffset column = offset_along(x, 2, patch.origin(window, 2) + (pixel % columns));
      const Int start =
          (patch.image() * x.stride(0)) + plane.subscript + row.subscript + column.subscript;
      copy_async(input[(pixel * pixel_pitch) + vector], x,
                 matmul::subscript_in(x, start, own_channel),
                 plane.is_inside & row.is_inside & column.is_inside & (own_channel < x.shape(-1)));
    }
    commit_copies(s);
    wait_for_copies(s);
    s.barrier();
    const int at_once = rounds.size() <= 3 ? 2 : 1; // More weights leave no registers for two.
    for (const Int upper : s.range(own_row, patch_pixels, 16).unroll(at_once)) {
      const auto read = [&](const Int& pixel, const Round& round) {
        const Int first = (quotient(pixel, shape.width) * (window[1].stride * columns)) +
                          (modulo(pixel, shape.width) * window[2].stride);
        return select(round.exists, input[(first * pixel_pitch) + round.distance], 0);
      };
      std::vector<Number> sums{s.constant(0, f32, 4)};
      for (const Round& round : rounds) {
        sums.push_back(
            add_round(read(upper, round), read(upper + 8, round), round.weights, sums.back()));
      }
      for (const int half : {0, 1}) {
        const Int pixel = upper + (8 * half);
        finisher.write(
            lane_slice(sums.back(), 2 * half, (2 * half) + 2),
            patch.row(quotient(pixel, shape.width), modulo(pixel, shape.width), finisher),
            (s.plane_pos() * group_lanes) + (2 * own_slot));
      }
    }
    s.barrier();
  }
}

GroupTiling plan_groups(const Problem& problem) {
  const Dims& result = problem.result.out.shape();
  const auto columns = static_cast<std::uint64_t>(std::clamp<std::int64_t>(result[-2], 8, 32));
  const int width = result[-3] == 1 ? patch_pixels : static_cast<int>(std::bit_ceil(columns));
  return {{.height = patch_pixels / width,
           .width = width,
           .channels = cube_vectors * group_lanes,
           .residency = 3},
          static_cast<int>(problem.group_inputs())};
}

std::string_view obstacle_to_groups(const Target& target, const Problem& problem) {
  const std::int64_t channels = problem.group_inputs();
  if (!target.has(Feature::AsyncCopies) || size_of(problem.dtype()) != 2) {
    return "groups takes f16 or bf16, from sm_80";
  }
  if ((channels != 8 && channels != 16) || problem.group_outputs() != channels ||
      !allows_vector(problem.x, group_lanes)) {
    return "groups takes 8 or 16 inputs and as many outputs in a group, last in memory and aligned";
  }
  const PatchShape patch = plan_groups(problem).patch;
  const Window& window = problem.window;
  const bool fits =
      window[0].filter == 1 &&
      tap_count(window) * channels <= std::int64_t{most_group_slots} * group_lanes &&
      positions_under(window[1], patch.height) * positions_under(window[2], patch.width) <=
          most_staged_pixels;
  return fits ? "" : "groups has no room for that filter and its strides";
}

} // namespace kiln::detail::conv
