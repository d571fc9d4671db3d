// The cubes that start together, and the barriers among their planes.
#pragma once

#include "runtime/src/backends/sim/plane.hpp"

#include <llvm/ADT/SmallVector.h>

namespace kiln::detail::sim {

/// Without clusters, each cube is one. Its planes point into it, so it cannot move.
class Cluster {
public:
  explicit Cluster(GridContext& grid);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster() = default;

  /// Becomes the grid's `number`th cluster, at the start of the kernel.
  void restart(std::int64_t number);
  /// Runs until every unit has paused, blocked or ended.
  void take_turn();

  [[nodiscard]] bool has_ended() const;
  /// Whether it can do nothing new until another cluster changes memory.
  [[nodiscard]] bool is_stuck() const { return stuck_at_ == context_.grid.changes; }
  /// Cube by cube.
  std::span<Plane> planes() { return planes_; }

private:
  std::span<Plane> planes_of(std::size_t rank);
  /// 0 to `count` - 1, which a seed shuffles.
  llvm::SmallVector<std::size_t, plane_size> order_of(std::size_t count);

  void run_cube(std::size_t rank);
  /// Lets the planes of a warpgroup, a cube or the cluster go on if they have all met.
  bool pass_meeting(std::span<Plane> planes, Participants participants);
  bool pass_warpgroups(std::span<Plane> planes);
  void watch_for_cycle();

  ClusterContext context_;
  std::vector<Plane> planes_;

  /// `GridContext::changes` after the last turn, and when it was found to be stuck.
  std::uint64_t changes_seen_ = 0;
  std::optional<std::uint64_t> stuck_at_;
  /// The turns since memory last changed, and the fingerprint after one of them.
  std::uint64_t quiet_turns_ = 0;
  llvm::hash_code landmark_ = 0;
};

} // namespace kiln::detail::sim
