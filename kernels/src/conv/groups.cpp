// The routine for groups of 8 or 16 channels, each multiplied by itself on the tensor cores. A cube
// stages the input under a patch, for 64 channels. Each plane keeps the weights of 8 outputs in
// registers. Its k counts *slots*: the vectors of its group in each tap, four to a round.
#include "kernels/src/conv/plan.hpp"

#include <kiln/frontend/async_copy.hpp>
#include <kiln/frontend/fragments.hpp>

namespace kiln::detail::conv {
namespace {

constexpr int cube_vectors = patch_units / 32;
constexpr int patch_pixels = 128;
constexpr int slots_in_round = 4;
/// A unit's weights for this many slots take 28 registers.
constexpr int most_group_slots = 28;
/// This many staged pixels leave room for two cubes on any GPU that has the instructions.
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

class GroupsKernel : PatchCube {
public:
  explicit GroupsKernel(const PatchCube& cube)
      : PatchCube(cube), vectors_(tiling.group_inputs / group_lanes),
        pitch_(cube_vectors + vectors_), columns_(positions_under(window[2], tiling.width)),
        pixels_(positions_under(window[1], tiling.height) * columns_),
        input_(
            s.shared(x.dtype(), pixels_ * pitch_, {.vector_size = group_lanes, .name = "input"})),
        finisher_(slice_epilogue()), channel_(first_channel()),
        own_row_(s.unit_pos_in_plane() / slots_in_round), own_slot_(s.unit_pos() % slots_in_round) {
  }

  void expand() const {
    const std::vector<Round> rounds = load_weights();
    finisher_.fill_stages();
    for (const Int number :
         s.range(s.cube_pos() / patches.slices, patches.count, s.cube_count() / patches.slices)
             .unroll(1)) {
      const Patch patch(*this, number);
      stage_input(patch);
      s.barrier();
      multiply(patch, rounds);
      s.barrier();
    }
  }

private:
  [[nodiscard]] std::vector<Round> load_weights() const {
    const Int output =
        min(channel_ + (s.plane_pos() * group_lanes) + own_row_, weights.shape(0) - 1);
    const std::int64_t slots = tap_count(window) * vectors_;
    std::vector<Round> rounds;
    for (int first = 0; first < slots; first += slots_in_round) {
      const Int slot = min(own_slot_ + first, slots - 1);
      const Int tap = slot / vectors_;
      const Int start = (output * weights.stride(0)) + tap_offset(tap);
      std::vector<Number> elements;
      for (int lane = 0; lane < group_lanes; lane += weights.vector_size()) {
        const Int input_channel = (slot % vectors_ * group_lanes) + lane;
        elements.push_back(weights[matmul::subscript_in(weights, start, input_channel)]);
      }
      const Int pixel = (tap / window[2].filter * (window[1].dilation * columns_)) +
                        (tap % window[2].filter * window[2].dilation);
      const Bool exists = own_slot_ + first < slots;
      rounds.push_back(
          {(pixel * pitch_) + (s.plane_pos() / vectors_ * vectors_) + (slot % vectors_), exists,
           select(exists, join(elements), 0)});
    }
    return rounds;
  }

  void stage_input(const Patch& patch) const {
    const Int vector = s.unit_pos() % cube_vectors;
    const Int channel = channel_ + (vector * group_lanes);
    const GuardedOffset plane = offset_along(0, patch.origin(0));
    for (const Int pixel :
         s.range(s.unit_pos() / cube_vectors, pixels_, patch_units / cube_vectors)) {
      const GuardedOffset row = patch.along(1, pixel / columns_);
      const GuardedOffset column = patch.along(2, pixel % columns_);
      const Int start = patch.image_offset() + plane.subscript + row.subscript + column.subscript;
      copy_async(input_[(pixel * pitch_) + vector], x, matmul::subscript_in(x, start, channel),
                 plane.is_inside & row.is_inside & column.is_inside & (channel < x.shape(-1)));
    }
    commit_copies(s);
    wait_for_copies(s);
  }

  void multiply(const Patch& patch, const std::vector<Round>& rounds) const {
    const int width = tiling.width;
    const auto read = [&](const Int& pixel, const Round& round) {
      const Int first = (quotient(pixel, width) * (window[1].stride * columns_)) +
                        (modulo(pixel, width) * window[2].stride);
      return select(round.exists, input_[(first * pitch_) + round.distance], 0);
    };
    const int at_once = rounds.size() <= 3 ? 2 : 1; // More weights leave no registers for two.
    for (const Int upper : s.range(own_row_, patch_pixels, 16).unroll(at_once)) {
      std::vector<Number> sums{s.constant(0, f32, 4)};
      for (const Round& round : rounds) {
        sums.push_back(
            add_round(read(upper, round), read(upper + 8, round), round.weights, sums.back()));
      }
      for (const int half : {0, 1}) {
        const Int pixel = upper + (8 * half);
        finisher_.write(lane_slice(sums.back(), 2 * half, (2 * half) + 2),
                        patch.row(quotient(pixel, width), modulo(pixel, width), finisher_),
                        (s.plane_pos() * group_lanes) + (2 * own_slot_));
      }
    }
  }

  /// The vectors of a group, and of a staged pixel, whose spare group spreads it over the banks.
  int vectors_;
  int pitch_;
  /// The input under a patch.
  std::int64_t columns_;
  std::int64_t pixels_;
  Shared<Number> input_;
  TileEpilogue finisher_;
  Int channel_;
  Int own_row_;
  Int own_slot_;
};

} // namespace

void expand_groups(const PatchCube& cube) { GroupsKernel(cube).expand(); }

PatchTiling plan_groups(const Problem& problem) {
  const Dims& result = problem.result.out.shape();
  const auto columns = static_cast<int>(power_above(std::clamp<std::int64_t>(result[-2], 8, 32)));
  const int width = result[-3] == 1 ? patch_pixels : columns;
  return {.height = patch_pixels / width,
          .width = width,
          .channels = cube_vectors * group_lanes,
          .group_inputs = static_cast<int>(problem.group_inputs()),
          .residency = 3};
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
  const PatchTiling patch = plan_groups(problem);
  const Window& window = problem.window;
  const bool fits =
      window[0].filter == 1 &&
      tap_count(window) * channels <= std::int64_t{most_group_slots} * group_lanes &&
      positions_under(window[1], patch.height) * positions_under(window[2], patch.width) <=
          most_staged_pixels;
  return fits ? "" : "groups has no room for that filter and its strides";
}

} // namespace kiln::detail::conv
