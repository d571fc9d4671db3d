// Runs planes from one barrier to the next, and notices when they go round in circles.
#include "runtime/src/backends/sim/cluster.hpp"

#include "runtime/src/backends/sim/locate.hpp"
#include "runtime/src/backends/sim/stalls.hpp"
#include "runtime/src/backends/sim/warpgroup.hpp"

#include <numeric>

namespace kiln::detail::sim {
namespace {

bool has(std::span<const Plane> planes, Status status) {
  return std::ranges::any_of(planes, [&](const Plane& plane) {
    return std::ranges::count(plane.strands(), status, &Strand::status) > 0;
  });
}

/// Whether each unit has ended, or waits for others.
bool is_settled(std::span<const Plane> planes) {
  return !has(planes, Status::Paused) && !has(planes, Status::Held);
}

} // namespace

Cluster::Cluster(GridContext& grid) : context_(grid) {
  for (CubeContext& cube : context_.cubes) {
    for (int unit = 0; unit < grid.code.function.header.cube_dim.count(); unit += plane_size) {
      planes_.emplace_back(context_, cube, unit);
    }
  }
}

void Cluster::restart(std::int64_t number) {
  context_.start = context_.ordering.restart();
  context_.sequences.clear();
  context_.commits.clear();
  UnitId unit = static_cast<UnitId>(number) << bits_within(Group::Cluster);
  for (CubeContext& cube : context_.cubes) {
    cube.shared.clear(context_.start);
    cube.first_unit = std::exchange(unit, unit + (UnitId{1} << bits_within(Group::Cube)));
    cube.position = context_.grid.cube_of(cube.first_unit);
    cube.has_ended = false;
    cube.visits.clear();
    cube.mbarriers.clear();
    cube.named_barriers.clear();
    cube.budgets.clear();
  }
  std::ranges::for_each(planes_, &Plane::restart);
  stuck_at_.reset();
  quiet_turns_ = 0;
}

void Cluster::take_turn() {
  std::ranges::for_each(planes_, &Plane::wake);
  do {
    for (const std::size_t rank : order_of(context_.cubes.size())) {
      run_cube(rank);
    }
  } while (pass_meeting(planes_, Participants::Cluster));

  if (has(planes_, Status::Paused)) {
    watch_for_cycle();
  } else if (has(planes_, Status::Held)) {
    stuck_at_ = context_.grid.changes;
  } else if (!has_ended()) {
    check_attendance(context_.grid, planes_, Participants::Cluster);
  }
}

bool Cluster::has_ended() const {
  return std::ranges::all_of(context_.cubes, &CubeContext::has_ended);
}

std::span<Plane> Cluster::planes_of(std::size_t rank) {
  const std::size_t each = planes_.size() / context_.cubes.size();
  return std::span(planes_).subspan(rank * each, each);
}

llvm::SmallVector<std::size_t, plane_size> Cluster::order_of(std::size_t count) {
  llvm::SmallVector<std::size_t, plane_size> order(count);
  std::iota(order.begin(), order.end(), 0);
  if (context_.grid.run.seed != 0) {
    std::ranges::shuffle(order, context_.grid.random);
  }
  return order;
}

void Cluster::run_cube(std::size_t rank) {
  CubeContext& cube = context_.cubes[rank];
  const std::span<Plane> planes = planes_of(rank);
  do {
    for (const std::size_t plane : order_of(planes.size())) {
      planes[plane].resume();
    }
  } while (pass_meeting(planes, Participants::Cube) || pass_warpgroups(planes));

  if (cube.has_ended || !is_settled(planes)) {
    return;
  }
  if (has(planes, Status::Waiting)) {
    check_attendance(context_.grid, planes, Participants::Cube);
  } else {
    cube.has_ended = true;
    check_visits(context_, cube);
    check_budgets(context_.grid, cube);
  }
}

bool Cluster::pass_meeting(std::span<Plane> planes, Participants participants) {
  const Code& code = context_.grid.code;
  const Strand& first = planes.front().strands().front();
  if (first.status != Status::Waiting || participants_at(code, first) != participants ||
      find_absentee(code, planes, first)) {
    return false;
  }
  if (participants !=
      Participants::Cluster) { // A cluster has one barrier, whatever the line or the lap.
    check_laps(context_.grid, planes, first.step);
  }
  if (participants == Participants::Warpgroup) {
    std::ranges::for_each(planes, &Plane::pass_with_warpgroup);
    return true;
  }
  context_.ordering.barrier(participants == Participants::Cube ? Group::Cube : Group::Cluster,
                            planes.front().first_unit_of(first));
  std::ranges::for_each(planes, &Plane::pass_barrier);
  return true;
}

bool Cluster::pass_warpgroups(std::span<Plane> planes) {
  bool has_passed = false;
  for (; planes.size() >= planes_per_warpgroup; planes = planes.subspan(planes_per_warpgroup)) {
    has_passed =
        pass_meeting(planes.first(planes_per_warpgroup), Participants::Warpgroup) || has_passed;
  }
  return has_passed;
}

// Brent's method: any cycle comes back to the state after the last turn that was a power of two.
void Cluster::watch_for_cycle() {
  const std::uint64_t changes = context_.grid.changes;
  quiet_turns_ = std::exchange(changes_seen_, changes) == changes ? quiet_turns_ + 1 : 0;
  if (quiet_turns_ == 0) {
    return;
  }
  llvm::hash_code state = 0;
  for (Plane& plane : planes_) {
    state = llvm::hash_combine(state, plane.fingerprint());
  }
  if (quiet_turns_ > 1 && state == landmark_) {
    stuck_at_ = changes;
  } else if (std::has_single_bit(quiet_turns_)) {
    landmark_ = state;
  }
}

} // namespace kiln::detail::sim
