// The direct routine: small groups, multiplied with no tensor core.
#pragma once

#include "kernels/src/conv/patches.hpp"
#include "kernels/src/matmul/planning.hpp"

namespace kiln::detail::conv {

/// Which channels of the input a unit's channels of the result come from.
enum class Sources : std::uint8_t {
  SameVector, ///< Each from its own, and they are one of the input's vectors.
  SameGroup,  ///< All from the same.
  Scattered,
};

/// The kernel's constants. Each unit takes a patch, and `lanes` of its channels.
struct DirectTiling {
  /// Across a cube's channels.
  [[nodiscard]] int vectors() const { return patch.channels / lanes; }

  PatchShape patch{};
  int lanes = 2;
  /// The rows and the columns of taps that are unrolled: all of them, or 1.
  int tap_rows = 1;
  int tap_columns = 1;
  int group_inputs = 1;
  Sources sources = Sources::Scattered;
  /// The vector size in which it loads the input.
  int input_lanes = 1;
  /// Whether neighbouring units take neighbouring channels, or else neighbouring patches.
  bool channels_adjoin = true;
};

PatchKernel<DirectTiling> direct_kernel;

/// The numbers that a strategy forces of it.
struct DirectKnobs {
  std::optional<std::int64_t> height, width, lanes, cubes;

  [[nodiscard]] bool are_free() const { return !(height || width || lanes || cubes); }
};

/// The reason why it cannot serve a problem, or nothing.
std::string_view obstacle_to_direct(const Problem& problem);

/// Whether its groups are too small for the tensor cores to do better.
bool suits_direct(const Problem& problem);

/// The problem is padded to three spatial axes.
DirectTiling plan_direct(const matmul::Planning& planning, const Problem& problem,
                         const DirectKnobs& knobs);

} // namespace kiln::detail::conv
