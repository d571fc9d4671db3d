// How units share rows, and what the planners of rows have in common.
#pragma once

#include "kernels/src/rows/row_layout.hpp"

#include <kiln/runtime/grid.hpp>
#include <kiln/runtime/layout.hpp>

#include <string>

namespace kiln::detail::rows {

/// A team is the units of one cube that share a row, and a tile is what they keep of it on chip.
/// A kernel's constant.
struct Tiling {
  Direction direction = Direction::Along;
  /// Of a team: a power of two.
  int units = 1;
  /// How many neighbouring units work on neighbouring rows: a power of two, up to a plane.
  int width = 1;
  /// What a unit loads at once, and holds in registers: a batch.
  int vectors = 1;
  /// The batches that each unit has in a tile. More than one wait in shared memory.
  int stages = 1;
  /// Of the Cascade in which a unit adds up its batches.
  int levels = 1;
  /// The cubes that a multiprocessor's registers are shared among, or 0 to leave that to ptxas.
  int residency = 0;
};

/// The parts of a Tiling that a strategy forces.
struct ForcedTiling {
  std::optional<std::int64_t> units;
  std::optional<std::int64_t> width;
  std::optional<std::int64_t> vectors;
};

/// The least that a cube has. Small teams share one.
inline constexpr std::int64_t least_cube_units = 128;
/// A cube's units wait for each other, so a multiprocessor needs several cubes to keep loading.
inline constexpr std::int64_t usual_cube_units = 256;

/// With fewer units than this on each multiprocessor, a launch's time is that of one unit's work.
inline constexpr std::int64_t busy_units = 256;

/// Why the knobs can serve no plan for these rows, if they cannot.
std::optional<std::string> misfit_of(const ForcedTiling& forced, const RowLayout& layout,
                                     const Target& target);

/// The most vectors that each unit of such a cube can hold in registers, once they are `computed`.
std::int64_t most_vectors(const RowLayout& layout, StorageType computed, std::int64_t cube_units);

/// The vectors in a batch that keep memory busy, if a unit holds them as `dtype`.
std::int64_t full_vectors(const RowLayout& layout, StorageType dtype);

/// As many, or fewer if that would leave the device idle.
std::int64_t usual_vectors(const RowLayout& layout, StorageType computed, const Target& target);

/// What a tile's elements are kept as: a dtype that holds them exactly, and has an infinity.
StorageType kept_dtype(StorageType stored);

/// The shared memory for one vector from each of `units` units.
std::int64_t kept_bytes(const RowLayout& layout, StorageType stored, std::int64_t units);

/// The shared memory for a cube's tiles that leaves room for enough cubes.
std::int64_t usual_kept_bytes(const Target& target);

/// How many cubes with so much shared memory fit on a multiprocessor.
std::int64_t resident_cubes(const Target& target, std::int64_t shared_bytes);

/// The bytes of one `computed` number for each row of a team.
std::int64_t bytes_per_team(const RowLayout& layout, StorageType computed);

/// The width at which a plane's accesses take whole cache lines.
std::int64_t usual_width(const RowLayout& layout, StorageType stored);

/// The units that hold a whole row with about so many vectors each.
std::int64_t units_for(const RowLayout& layout, StorageType stored, std::int64_t vectors);

/// The tiles of a row.
std::int64_t tiles_of(const RowLayout& layout, const Tiling& tiling);

/// ",units=256,vectors=4", and the width where it applies.
std::string knobs_of(const Tiling& tiling);

/// "64 cubes of 256 units, vectors of 4 along the rows".
std::string describe_launch(const RowLayout& layout, const Grid& grid);

/// Sets whatever is not forced yet to those that suit a CPU.
void suit_to_cpu(ForcedTiling& forced, const RowLayout& layout, StorageType stored);

} // namespace kiln::detail::rows
