// The stem routine: a first layer, whose pixels are too short for any wide load.
//
// A cube stages the input under a patch once, and its units pick their fragments from there.
#pragma once

#include "kernels/src/conv/patches.hpp"
#include "kernels/src/matmul/planning.hpp"

namespace kiln::detail::conv {

/// A *slot* is what one unit holds of one row in a step of the tensor cores. A pixel is padded to
/// whole slots, and k counts the slots of each tap.
inline constexpr int slot_bytes = 8;
inline constexpr int slots_in_step = 4;

/// The kernel's constants. Each cube takes a patch, whose width is a multiple of 16.
struct StemTiling {
  PatchShape patch{};
  /// The channels of the input, and the slots that hold them.
  int inputs = 0;
  int slots = 0;
  /// The steps are taken in rounds, for each of which a unit loads its fragments first.
  int steps = 0;
  int steps_in_round = 0;
  /// The input under a patch, for each tap along the depth.
  int input_rows = 0;
  int input_columns = 0;
};

PatchKernel<StemTiling> stem_kernel;

/// The reason why it cannot serve a padded problem, or nothing.
std::string_view obstacle_to_stem(const matmul::Planning& planning, const Problem& problem);

/// Whether one that it can serve fills enough of its tiles.
bool suits_stem(const Problem& problem);

/// The problem is padded to three spatial axes.
StemTiling plan_stem(const matmul::Planning& planning, const Problem& problem,
                     const std::optional<std::int64_t>& cubes);

} // namespace kiln::detail::conv
