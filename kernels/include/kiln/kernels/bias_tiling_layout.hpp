// The tiling layout of one-dimensional data, which every row of a tile shares.
#pragma once

#include <kiln/kernels/bias_stage_memory.hpp>

namespace kiln {

/// The tiles of a `BiasStageMemory` lie side by side. It ignores a configuration's order and
/// swizzle.
struct KILN_API BiasTilingLayout {
  /// There is one stage, with no padding. Its vector size is at most its width, and divides a
  /// tile's.
  static std::optional<InvalidConfigError> check(const StageMemoryConfig& config);

  /// With `w` vectors in a tile's row, the row-major tile over the stage's vectors from
  /// `tile.column * w`. Its rows have a stride of 0, so `tile.row` does not matter.
  static StridedTile expand_get_tile(Scope& s, const BiasStageMemory& stage, const Coords2d& tile,
                                     StageMemoryConfig config);
};

} // namespace kiln
