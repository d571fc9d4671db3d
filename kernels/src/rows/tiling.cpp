// The sizes of teams and tiles that suit the registers and the memory of a device.
#include "kernels/src/rows/tiling.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace kiln::detail::rows {
namespace {

/// With this much in each unit, the loads in flight keep memory busy, and a multiprocessor still
/// has room for over a thousand units, so that some load while others compute.
constexpr std::int64_t usual_bytes_per_unit = 128;
/// A unit can have 255 registers, and a cube 256 KiB of them. The tile may take half.
constexpr std::int64_t most_bytes_per_unit = 512;
constexpr std::int64_t most_bytes_per_cube = std::int64_t{128} << 10;
/// Each vector has its own code and its own predicate.
constexpr std::int64_t most_vectors_per_unit = 32;
/// While one cube waits or stores, two more keep loading.
constexpr std::int64_t keeping_cubes = 3;
constexpr std::int64_t cache_line_bytes = 128;
/// A team that takes less of its row in one access wastes the cache's bandwidth.
constexpr std::int64_t least_run_bytes = 64;
/// On a CPU, a team within one plane needs no barrier. More in each unit would only lengthen the
/// code, and less would leave the merging of summaries a large share of the work.
constexpr std::int64_t cpu_team_units = 32;
constexpr std::int64_t cpu_lanes_per_unit = 16;
constexpr std::int64_t most_cpu_vectors = 8;

std::int64_t vector_bytes(const RowLayout& layout, StorageType dtype) {
  return layout.lanes * static_cast<std::int64_t>(size_of(dtype));
}

} // namespace

std::optional<std::string> misfit_of(const ForcedTiling& forced, const RowLayout& layout,
                                     const Target& target) {
  const std::int64_t units = forced.units.value_or(1);
  const std::int64_t width = forced.width.value_or(1);
  if (units != power_above(units) || width != power_above(width)) {
    return "units and width must be powers of two";
  }
  if (width > 1 && layout.direction == Direction::Along) {
    return "its rows run along memory, so the width must be 1";
  }
  if (width > target.plane_size) {
    return fmt::format("the width can be at most {}", target.plane_size);
  }
  if (units * width > target.max_units_per_cube) {
    return fmt::format("a cube would have {} units, and the limit is {}", units * width,
                       target.max_units_per_cube);
  }
  return std::nullopt;
}

std::int64_t most_vectors(const RowLayout& layout, StorageType computed, std::int64_t cube_units) {
  const std::int64_t bytes = std::min(most_bytes_per_unit, most_bytes_per_cube / cube_units);
  return std::min(bytes / vector_bytes(layout, computed), most_vectors_per_unit);
}

std::int64_t full_vectors(const RowLayout& layout, StorageType dtype) {
  return std::min(usual_bytes_per_unit / vector_bytes(layout, dtype), most_vectors_per_unit / 2);
}

std::int64_t usual_vectors(const RowLayout& layout, StorageType computed, const Target& target) {
  const std::int64_t spread =
      layout.count * layout.positions / (target.multiprocessors * busy_units);
  return std::min(full_vectors(layout, computed), power_above(spread));
}

StorageType kept_dtype(StorageType stored) {
  return stored == e4m3 || stored == e5m2 ? f16 : stored;
}

std::int64_t kept_bytes(const RowLayout& layout, StorageType stored, std::int64_t units) {
  return units * vector_bytes(layout, kept_dtype(stored));
}

std::int64_t usual_kept_bytes(const Target& target) {
  return power_above(target.max_shared_bytes / keeping_cubes) / 2;
}

std::int64_t resident_cubes(const Target& target, std::int64_t shared_bytes) {
  constexpr std::int64_t reserved_bytes = 1024; // The driver's, in each cube.
  return (target.max_shared_bytes + reserved_bytes) / (shared_bytes + reserved_bytes);
}

std::int64_t bytes_per_team(const RowLayout& layout, StorageType computed) {
  return vector_bytes(layout, computed) / (layout.direction == Direction::Along ? layout.lanes : 1);
}

std::int64_t usual_width(const RowLayout& layout, StorageType stored) {
  constexpr std::int64_t widest = 32;
  return std::min(
      {power_above(layout.neighbours), cache_line_bytes / vector_bytes(layout, stored), widest});
}

std::int64_t units_for(const RowLayout& layout, StorageType stored, std::int64_t vectors) {
  const std::int64_t enough = power_above(ceil_div(layout.positions, vectors));
  const std::int64_t coalesced =
      least_run_bytes / (vector_bytes(layout, stored) * usual_width(layout, stored));
  return std::max(enough, std::min(coalesced, power_above(layout.positions + 1) / 4));
}

void suit_to_cpu(ForcedTiling& forced, const RowLayout& layout, StorageType stored) {
  if (layout.direction == Direction::Across) { // The longer each run of memory, the better.
    forced.width = forced.width.value_or(
        std::min(power_above(layout.neighbours),
                 std::max<std::int64_t>(cpu_team_units / forced.units.value_or(1), 1)));
  }
  const std::int64_t width = forced.width.value_or(1);
  forced.units =
      forced.units.value_or(std::min(units_for(layout, stored, 1), cpu_team_units / width));
  const std::int64_t usual =
      std::clamp<std::int64_t>(cpu_lanes_per_unit / layout.lanes, 1, most_cpu_vectors);
  // Padding costs as much as elements do, so a row of under two tiles becomes one.
  const std::int64_t whole = ceil_div(layout.positions, std::max<std::int64_t>(*forced.units, 1));
  forced.vectors = forced.vectors.value_or(whole > 0 && whole < 2 * usual ? whole : usual);
}

std::int64_t tiles_of(const RowLayout& layout, const Tiling& tiling) {
  return ceil_div(layout.positions, std::int64_t{tiling.units} * tiling.vectors * tiling.stages);
}

std::string knobs_of(const Tiling& tiling) {
  return fmt::format(",units={},vectors={}{}", tiling.units, tiling.vectors,
                     tiling.direction == Direction::Across ? fmt::format(",width={}", tiling.width)
                                                           : "");
}

std::string describe_launch(const RowLayout& layout, const Grid& grid) {
  const std::int64_t cubes = grid.cubes().x;
  return fmt::format("{} {} of {} units, vectors of {} {} the {}rows", cubes,
                     cubes == 1 ? "cube" : "cubes", grid.units().x, layout.lanes,
                     layout.direction == Direction::Along ? "along" : "across",
                     layout.is_ragged ? "ragged " : "");
}

} // namespace kiln::detail::rows
