// A convolution's routines, and its plan. Planning is pure host code: a problem and a target in, a
// plan out.
//
// The routines that are no product of matrices cut the result into patches of pixels. Their
// problems have three spatial axes, and their epilogues one batch.
#pragma once

#include "kernels/src/conv/problem.hpp"

#include <map>

namespace kiln::detail::conv {

using matmul::TileEpilogue;

/// The units in a cube of `stem`, `direct` or `groups`.
inline constexpr int patch_units = 256;
/// The lanes of the input's vectors in `groups`, and the output channels of each of its planes.
inline constexpr int group_lanes = 8;

/// Which channels of the input a unit's channels of the result come from.
enum class Sources : std::uint8_t {
  SameVector, ///< Each from its own, and they are one of the input's vectors.
  SameGroup,  ///< All from the same.
  Scattered,
};

/// The constants that only `direct` has. Each unit takes a patch, and `lanes` of its channels.
struct DirectTiling {
  int lanes = 2;
  /// The rows and the columns of taps that are unrolled: all of them, or 1.
  int tap_rows = 1;
  int tap_columns = 1;
  Sources sources = Sources::Scattered;
  /// The vector size in which it loads the input.
  int input_lanes = 1;
  /// Whether neighbouring units take neighbouring channels, or else neighbouring patches.
  bool channels_adjoin = true;
};

/// The constants of these routines' kernels.
struct PatchTiling {
  int height = 1;
  int width = 1;
  /// The output channels of each cube, and the input channels of each group.
  int channels = 0;
  int group_inputs = 1;
  /// The cubes that are to share a multiprocessor.
  int residency = 1;
  /// The units of a cube, and the patches that it takes at a time.
  int units = patch_units;
  int at_once = 1;
  DirectTiling direct{};
};

/// How the result is cut into patches, as run-time arguments.
struct Patches {
  Int count;
  /// Each image's depth, and the patches down and across.
  std::vector<Divisor> extents;
  Int output_height;
  Int output_width;
  /// The slices into which the cubes cut the channels.
  Divisor slices;
  Divisor group_outputs;
};

/// A kernel's arguments, as one of its cubes sees them.
struct PatchCube {
  /// The first channel of the cube's slice.
  [[nodiscard]] Int first_channel() const {
    return s.cube_pos() % patches.slices * tiling.channels;
  }
  /// The epilogue for the slice's channels and all the rows. It starts to load the bias.
  [[nodiscard]] TileEpilogue slice_epilogue() const;
  /// The elements that a coordinate along a spatial axis puts before a pixel of the input.
  [[nodiscard]] GuardedOffset offset_along(int axis, const Int& coordinate) const;
  /// The elements before a tap of the weights.
  [[nodiscard]] Int tap_offset(const Int& tap) const;

  Scope& s;
  const In<Number>& x;
  const In<Number>& weights;
  const matmul::Epilogue& epilogue;
  const Patches& patches;
  const PatchTiling& tiling;
  const Window& window;
};

/// One patch.
class Patch {
public:
  Patch(const PatchCube& cube, const Int& number)
      : cube_(cube), place_(unravel(number, cube.patches.extents)) {}

  /// The input's elements before its image.
  [[nodiscard]] Int image_offset() const { return place_[0] * cube_.x.stride(0); }
  /// Where its first pixel's first tap lies in the input, along a spatial axis.
  [[nodiscard]] Int origin(int axis) const;
  /// The `offset_along` of the position that lies so far beyond the origin.
  [[nodiscard]] GuardedOffset along(int axis, const Int& distance) const {
    return cube_.offset_along(axis, origin(axis) + distance);
  }
  /// How many of its pixels across are inside the result.
  [[nodiscard]] Int width_inside() const {
    return min(cube_.patches.output_width - (place_[3] * cube_.tiling.width), cube_.tiling.width);
  }
  /// The epilogue's row for one of its pixels, or if that is outside, for none.
  [[nodiscard]] Int row(const Int& down, const Int& across, const TileEpilogue& finisher) const;

private:
  const PatchCube& cube_;
  std::vector<Int> place_;
};

/// The pairs of an output and a tap that meet each of the input's positions, by its distance from
/// the first output's first tap.
using TapsByDistance = std::map<std::int64_t, std::vector<std::pair<int, int>>>;
TapsByDistance taps_by_distance(const WindowAxis& along, int outputs, std::int64_t taps);

/// The size of one output channel's weights, in the dtype of the sums.
inline std::int64_t staged_bytes_per_channel(const Problem& problem) {
  return bytes_of(tap_count(problem.window) * problem.group_inputs(), sum_dtype(problem.dtype()));
}

// Each routine has a kernel, a planner, and an obstacle: the reason why it cannot serve a problem,
// or nothing. The obstacles to `direct` and `channels` take a problem with any number of axes.

void expand_stem(const PatchCube& cube);
std::string_view obstacle_to_stem(const matmul::Planning& planning, const Problem& problem);
/// Whether a problem that `stem` can serve fills enough of its tiles.
bool suits_stem(const Problem& problem);
PatchTiling plan_stem(const matmul::Planning& planning, const Problem& problem,
                      const std::optional<std::int64_t>& cubes);

/// The numbers that a strategy forces of `direct`. `stem` takes `cubes` too.
struct DirectKnobs {
  std::optional<std::int64_t> height, width, lanes, cubes;

  [[nodiscard]] bool are_free() const { return !(height || width || lanes || cubes); }
};

void expand_direct(const PatchCube& cube);
std::string_view obstacle_to_direct(const Problem& problem);
/// Whether a problem's groups are too small for a product of matrices to do better than `direct`.
bool suits_direct(const matmul::Planning& planning, const Problem& problem);
PatchTiling plan_direct(const matmul::Planning& planning, const Problem& problem,
                        const DirectKnobs& knobs);

void expand_groups(const PatchCube& cube);
std::string_view obstacle_to_groups(const Target& target, const Problem& problem);
PatchTiling plan_groups(const Problem& problem);

void expand_channels(const PatchCube& cube);
std::string_view obstacle_to_channels(const Target& target, const Problem& problem);
PatchTiling plan_channels(const Target& target, const Problem& problem);

/// In the order of their names in a strategy.
enum class Routine : std::uint8_t {
  Im2col,
  Gather,
  Fma,
  Matmul,
  Panels,
  Stem,
  Direct,
  Channels,
  Groups
};

/// The others are products of matrices.
inline bool is_on_patches(Routine routine) { return routine >= Routine::Stem; }

struct Plan {
  Routine routine;
  /// For the routines that are a product of matrices.
  matmul::Plan product{};
  matmul::Extents extents{};
  /// For those on patches.
  PatchTiling patch{};
  /// The packing in which the kernel takes each tensor, or nothing if the tensor is not repacked.
  std::optional<Packing> x{};
  std::optional<Packing> weights{};
  /// Whether the weights have that packing already.
  bool are_weights_ready = false;
};

/// Throws if `strategy` forces what does not fit.
Plan plan_for(const Target& target, const Problem& problem, std::string_view strategy);

/// The problem is padded to three spatial axes.
Plan general_plan(const Target& target, const Problem& problem);

/// If the problem's plan has TMA, each that the heuristic may take for tensors that lie the same
/// way.
std::vector<Plan> with_other_tiles(const Target& target, const Problem& problem, Plan plan);

/// What the autotuner tries.
std::vector<std::string> conv_candidates();

/// One line, which starts with the strategy that forces this plan.
std::string describe_plan(const Plan& plan);

/// Queues the plan's kernels. The result has some elements.
void launch_plan(const Stream& stream, const Plan& plan, const Problem& problem,
                 const matmul::EpilogueSpec& spec);
/// The same, for a routine on patches and a problem that is padded to three spatial axes.
void launch_on_patches(const Stream& stream, const Plan& plan, const Problem& problem,
                       const matmul::EpilogueSpec& spec);

} // namespace kiln::detail::conv
