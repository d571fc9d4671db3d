// Barriers within a cube, and turns among cubes.
#include "runtime/src/sim/schedule.hpp"

#include "runtime/src/sim/plane.hpp"

#include <algorithm>
#include <list>

namespace kiln::detail::sim {
namespace {

/// Its planes point into it, so it cannot move.
class Cube {
public:
  Cube(const Code& code, const Run& run) : context_{.code = code, .run = run} {
    for (int unit = 0; unit < code.function.header.cube_dim.count(); unit += plane_size) {
      planes_.emplace_back(context_, unit);
    }
  }
  Cube(const Cube&) = delete;
  Cube& operator=(const Cube&) = delete;
  ~Cube() = default;

  void restart(std::int64_t number) {
    context_.number = number;
    context_.shared.assign(context_.code.signature.shared_bytes, unset_byte);
    std::ranges::for_each(planes_, &Plane::restart);
  }

  /// Runs until a plane polls or all have ended. True if they have.
  bool resume() {
    resume_all(PlaneState::Polling);
    resume_all(PlaneState::Ready);
    while (!has(PlaneState::Polling) && has(PlaneState::AtBarrier)) {
      resume_all(PlaneState::AtBarrier);
    }
    return !has(PlaneState::Polling);
  }

private:
  [[nodiscard]] bool has(PlaneState state) const {
    return std::ranges::find(planes_, state, &Plane::state) != planes_.end();
  }

  void resume_all(PlaneState state) {
    for (Plane& plane : planes_) {
      if (plane.state() == state) {
        plane.resume();
      }
    }
  }

  CubeContext context_;
  std::vector<Plane> planes_;
};

std::size_t max_resident_cubes(const FunctionHeader& header) {
  constexpr std::int64_t most_on_one_multiprocessor = 32;
  const std::int64_t each = header.target.max_units_per_multiprocessor / header.cube_dim.count();
  return static_cast<std::size_t>(header.target.multiprocessors *
                                  std::min(each, most_on_one_multiprocessor));
}

} // namespace

void run_grid(const Code& code, const Run& run) {
  const std::size_t capacity = max_resident_cubes(code.function.header);
  std::list<Cube> resident;
  std::list<Cube> spare;
  std::int64_t next = 0;
  while (next < run.cubes.count() || !resident.empty()) {
    if (next < run.cubes.count() && resident.size() < capacity) {
      if (spare.empty()) {
        spare.emplace_back(code, run);
      }
      resident.splice(resident.end(), spare, spare.begin());
      resident.back().restart(next++);
    }
    for (auto cube = resident.begin(); cube != resident.end();) {
      const auto current = cube++;
      if (current->resume()) {
        spare.splice(spare.end(), resident, current);
      }
    }
  }
}

} // namespace kiln::detail::sim
