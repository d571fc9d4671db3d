// Sets up the state of a launch.
#include "runtime/src/backends/sim/machine.hpp"

#include "runtime/src/backends/sim/report.hpp"

namespace kiln::detail::sim {

std::int64_t coordinate(std::int64_t number, Dim3 box, Axis axis) {
  switch (axis) {
  case Axis::X: return number % box.x;
  case Axis::Y: return number / box.x % box.y;
  case Axis::Z: return number / (box.x * box.y);
  default: return number;
  }
}

std::int64_t GridContext::cube_of(UnitId unit) const {
  const Dim3 size = code.function.header.cluster_dim;
  const Dim3 clusters{run.cubes.x / size.x, run.cubes.y / size.y, run.cubes.z / size.z};
  const auto cluster = static_cast<std::int64_t>(place_of(unit, Group::Cluster, Group::Device));
  const auto rank = static_cast<std::int64_t>(place_of(unit, Group::Cube, Group::Cluster));
  const auto along = [&](Axis axis, std::int64_t extent) {
    return (coordinate(cluster, clusters, axis) * extent) + coordinate(rank, size, axis);
  };
  const std::int64_t row = along(Axis::Y, size.y) + (run.cubes.y * along(Axis::Z, size.z));
  return along(Axis::X, size.x) + (run.cubes.x * row);
}

ClusterContext::ClusterContext(GridContext& launch)
    : grid(launch), ordering(launch.now, launch.code.function.header.cluster_dim.count()) {
  while (std::ssize(cubes) < grid.code.function.header.cluster_dim.count()) {
    cubes.push_back({.shared = Memory(grid.code, Space::Shared)});
  }
}

Registers::Registers(ClusterContext& cluster, CubeContext& cube, int first_unit)
    : code_(cluster.grid.code), cluster_(cluster), cube_(cube), first_unit_(first_unit),
      rows_(code_.rows) {
  const std::int64_t units =
      std::min<std::int64_t>(function().header.cube_dim.count() - first_unit, plane_size);
  all_units_ = ~Mask{0} >> (plane_size - units);
  while (!code_.local_arrays.empty() && std::ssize(locals_) < units) {
    locals_.emplace_back(code_, Space::Local);
  }
}

void Registers::copy(ValueId to, ValueId from, Mask active) {
  for (int lane = 0; lane < type_of(to).lanes; ++lane) {
    write(to, lane, active, [&](Row& result) { result = row(from, lane); });
  }
}

Mask Registers::where(ValueId condition, Mask active) {
  const Row& values = row(condition);
  Mask holds = 0;
  for (std::size_t unit = 0; unit < plane_size; ++unit) {
    holds |= static_cast<Mask>(values[unit] & 1U) << unit;
  }
  return holds & active;
}

void Registers::fault(ValueId id, std::size_t unit, std::string_view what) const {
  throw unit_fault(grid(), id, id_of(unit), what);
}

} // namespace kiln::detail::sim
