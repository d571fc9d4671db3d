// Turns among clusters, and room for them on the device.
#include "runtime/src/backends/sim/schedule.hpp"

#include "runtime/src/backends/sim/cluster.hpp"
#include "runtime/src/backends/sim/stalls.hpp"

#include <fmt/core.h>
#include <llvm/Support/MathExtras.h>

#include <list>

namespace kiln::detail::sim {
namespace {

/// With a seed, this many clusters take turns even if none waits.
constexpr std::int64_t interleaved_clusters = 4;
/// A seed shuffles clusters within batches of at most this many.
constexpr std::int64_t most_shuffled = 256;
/// Clusters that keep changing memory may still be waiting, so now and then another one starts.
constexpr std::int64_t rounds_per_start = 64;
/// How long to look for the write that an early read races with, and among how many clusters.
constexpr std::int64_t rounds_after_early_read = 4096;
constexpr std::int64_t clusters_after_early_read = 64;

std::int64_t max_resident_clusters(const Code& code) {
  constexpr std::int64_t most_on_one_multiprocessor = 32;
  constexpr std::int64_t reserved_bytes = 1024; // Of shared memory, for each cube.
  const FunctionHeader& header = code.function.header;
  const Target& target = header.target;
  const auto units = static_cast<std::int64_t>(llvm::alignTo(header.cube_dim.count(), plane_size));
  const auto bytes = static_cast<std::int64_t>(code.signature.shared_bytes) + reserved_bytes;
  const std::int64_t each =
      std::min({most_on_one_multiprocessor, target.max_units_per_multiprocessor / units,
                (target.max_shared_bytes + reserved_bytes) / bytes});
  return std::max<std::int64_t>(target.multiprocessors * each / header.cluster_dim.count(), 1);
}

class Scheduler {
public:
  Scheduler(const Code& code, const Run& run)
      : grid_(code, run), cubes_per_cluster_(code.function.header.cluster_dim.count()),
        clusters_(run.cubes.count() / cubes_per_cluster_), capacity_(max_resident_clusters(code)) {}

  void run() {
    const std::int64_t usual = grid_.run.seed == 0 ? 1 : interleaved_clusters;
    std::int64_t patience = rounds_after_early_read;
    bool has_moved = true;
    for (std::int64_t round = 1; started_ < clusters_ || !resident_.empty(); ++round) {
      const std::int64_t now = std::ssize(resident_);
      const std::int64_t trickle = round % rounds_per_start == 0 ? 1 : 0;
      const std::int64_t wanted = std::max(usual, now + (has_moved ? trickle : (now / 2) + 1));
      while (std::ssize(resident_) < wanted && can_start()) {
        start_cluster();
      }
      has_moved = run_round();

      const bool is_stuck =
          !resident_.empty() && !can_start() && std::ranges::all_of(resident_, &Cluster::is_stuck);
      if (grid_.early_read && (is_stuck || --patience == 0)) {
        throw Error(*grid_.early_read);
      }
      if (is_stuck) {
        report_deadlock(grid_, resident_planes(), describe_unstarted());
      }
    }
  }

private:
  [[nodiscard]] bool can_start() const {
    const std::int64_t room =
        grid_.early_read ? std::min(capacity_, clusters_after_early_read) : capacity_;
    return started_ < clusters_ && std::ssize(resident_) < room;
  }

  /// A batch fits on the device, so a cube can wait for any earlier one, as on a GPU.
  void start_cluster() {
    if (batch_.empty()) {
      const std::int64_t size = std::min({clusters_ - started_, capacity_, most_shuffled});
      for (std::int64_t i = size - 1; i >= 0; --i) {
        batch_.push_back(started_ + i);
      }
      if (grid_.run.seed != 0) {
        std::ranges::shuffle(batch_, grid_.random);
      }
    }
    if (spare_.empty()) {
      spare_.emplace_back(grid_);
    }
    resident_.splice(resident_.end(), spare_, spare_.begin());
    resident_.back().restart(batch_.back());
    batch_.pop_back();
    ++started_;
  }

  /// Gives each cluster a turn. True if one of them changed memory or ended.
  bool run_round() {
    const std::pair before{grid_.changes, resident_.size()};
    for (auto next = resident_.begin(); next != resident_.end();) {
      const auto cluster = next++;
      if (!cluster->is_stuck()) {
        cluster->take_turn();
      }
      if (cluster->has_ended()) {
        spare_.splice(spare_.end(), resident_, cluster);
      }
    }
    return before != std::pair{grid_.changes, resident_.size()};
  }

  [[nodiscard]] std::vector<Plane*> resident_planes() {
    std::vector<Plane*> planes;
    for (Cluster& cluster : resident_) {
      for (Plane& plane : cluster.planes()) {
        planes.push_back(&plane);
      }
    }
    return planes;
  }

  [[nodiscard]] std::string describe_unstarted() const {
    if (started_ == clusters_) {
      return "";
    }
    return fmt::format("the device holds {} of these cubes at once, so {} more cannot start; wait "
                       "only for earlier cubes, or launch fewer",
                       capacity_ * cubes_per_cluster_, (clusters_ - started_) * cubes_per_cluster_);
  }

  GridContext grid_;
  std::int64_t cubes_per_cluster_;
  std::int64_t clusters_;
  std::int64_t capacity_;
  std::int64_t started_ = 0;
  /// The clusters that start next, from the back.
  std::vector<std::int64_t> batch_;
  std::list<Cluster> resident_;
  std::list<Cluster> spare_;
};

} // namespace

void run_grid(const Code& code, const Run& run) { Scheduler(code, run).run(); }

} // namespace kiln::detail::sim
