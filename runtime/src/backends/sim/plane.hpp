// One plane's way through a kernel. As on sm_75 and later, units that part at a branch go on
// independently, so one can wait for another of its own plane.
#pragma once

#include "runtime/src/backends/sim/machine.hpp"

#include <llvm/ADT/Hashing.h>

namespace kiln::detail::sim {

enum class Status : std::uint8_t {
  Ready,
  /// Has given the others a turn, perhaps at an mbarrier or a named barrier.
  Paused,
  /// At a barrier, a shuffle or a vote that others have yet to reach.
  Waiting,
  /// Has read what nothing had written, and will not go on.
  Held,
  Ended,
};

/// The units of a plane that are at one step.
struct Strand {
  std::size_t step = 0;
  Mask units = 0;
  Status status = Status::Ready;
};

class Plane {
public:
  Plane(ClusterContext& cluster, CubeContext& cube, int first_unit)
      : registers_(cluster, cube, first_unit), laps_(registers_.code().meeting_depth) {}

  /// Goes to the start of the kernel.
  void restart();
  /// Makes the paused units ready.
  void wake();
  /// Runs until no unit is ready.
  void resume();
  /// Goes past the barrier at which all its units wait.
  void pass_barrier();
  /// Runs its share of the instruction at which all its warpgroup waits.
  void pass_with_warpgroup();

  /// Each unit is in one of them.
  [[nodiscard]] std::span<const Strand> strands() const { return strands_; }
  [[nodiscard]] UnitId first_unit_of(const Strand& strand) const {
    return registers_.id_of(std::countr_zero(strand.units));
  }
  /// The laps that each unit has finished of the loop that it is in, inside `depth` others. Only
  /// for loops that hold a barrier, a shuffle or a vote.
  [[nodiscard]] std::span<const std::uint64_t> laps(std::size_t depth) const {
    return std::span(laps_[depth]).first(std::popcount(registers_.all_units()));
  }
  [[nodiscard]] UnitId id_of(std::size_t unit) const { return registers_.id_of(unit); }
  Registers& registers() { return registers_; }
  /// A hash of all that decides what the plane will do, besides memory.
  llvm::hash_code fingerprint();

private:
  /// Runs a strand until it stops, or has caught up with the next that is ready.
  void run(Strand strand);
  /// Leaves a strand for later, together with any that is in the same state.
  void leave(const Strand& strand);

  void branch(Strand& strand, Mask staying, std::size_t target);
  void access(Strand& strand, ValueId id);
  void await(Strand& strand, ValueId id);
  void meet(Strand& strand, ValueId id);
  void tally(const Step& step, Mask active);
  void lap(Strand& strand, ValueId loop);

  Registers registers_;
  /// By depth.
  std::vector<Row> laps_;
  /// All but the one that is running.
  std::vector<Strand> strands_;
  /// The earliest step at which one of them is ready.
  std::size_t next_ready_ = 0;

  /// How much of its turn loops have used.
  int spent_ = 0;
  /// Whether this lap has had an atomic, and `GridContext::changes` when it began.
  bool has_polled_ = false;
  std::uint64_t changes_before_lap_ = 0;
};

} // namespace kiln::detail::sim
