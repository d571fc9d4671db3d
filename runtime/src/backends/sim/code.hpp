// A kernel as the simulator runs it: a flat list of steps, and a row of registers for each lane.
#pragma once

#include "ir/src/function/signature.hpp"
#include "runtime/src/backends/sim/shadow.hpp"
#include "runtime/src/device/backend.hpp"

namespace kiln::detail::sim {

enum class Action : std::uint8_t {
  Compute, ///< Runs an instruction that touches neither memory nor other units.
  Copy,    ///< Gives `id` the value of `source`.
  Declare, ///< Empties a local array.
  Access,
  Fence,
  Issue,   ///< Starts, commits or waits for copies, or arrives at an mbarrier. It never blocks.
  Await,   ///< Stays until an mbarrier's phase or a named barrier is complete.
  Meet,    ///< Waits for the other participants, inside `depth` loops.
  Enter,   ///< Starts to count the laps of a loop that holds a Meet, inside `depth` others.
  Tally,   ///< Counts one of those laps.
  Branch,  ///< Sends the units in which `source` is false to `target`.
  Count,   ///< Sends those whose counter has reached its end to `target`.
  Advance, ///< Adds its step to a loop's counter.
  Lap,     ///< Comes round a loop, where others may get a turn.
  Jump,
  End, ///< `id` is the `return`, in all but the last step.
};

/// Steps are in the order of the text. So if the units that are furthest behind always go first,
/// those that part at a branch come together after it.
struct Step {
  Action action;
  ValueId id{};
  ValueId source{};
  std::uint32_t depth = 0;
  std::size_t target = 0;
};

/// What is known of an instruction's result before the kernel runs.
struct Slot {
  /// Never of `index`.
  ir::Type type{};
  /// For a value or a variable, the row of its first lane. For an array, its place among those
  /// of its space.
  std::size_t place = 0;
  bool is_used = false;
  /// For an access: whether `find_observers` gives it.
  bool is_observer = false;
  /// For an array.
  Touches touches{};
  /// For a local array: whether a `wgmma` adds to it.
  bool is_accumulator = false;
};

/// The units that must run an instruction together.
enum class Participants : std::uint8_t { Unit, Plane, Warpgroup, Cube, Cluster };

Participants participants_of(Op op);
std::string_view name_of(Participants participants);

struct Code final : Executable {
  /// The function and the signature must outlive this object. Throws for inline PTX with no
  /// portable body.
  Code(const Function& kernel, const Signature& layout);

  const Slot& operator[](ValueId id) const { return slots[index_of(id)]; }

  /// The declaration of the array that an access subscripts.
  [[nodiscard]] ValueId array_of(ValueId access) const;

  const Function& function;
  const Signature& signature;
  std::vector<Step> steps;
  /// By `index_of`.
  std::vector<Slot> slots;
  std::size_t rows = 0;
  /// The most loops that are around one Meet.
  std::size_t meeting_depth = 0;
  std::vector<ValueId> shared_arrays;
  std::vector<ValueId> local_arrays;
  /// As `find_steering` gives them.
  std::vector<ValueId> steering;
};

} // namespace kiln::detail::sim
