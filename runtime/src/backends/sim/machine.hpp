// The state of a simulated launch: its arguments, its clusters, their cubes and their planes.
#pragma once

#include "runtime/src/backends/sim/memory.hpp"
#include "runtime/src/backends/sim/pipeline_state.hpp"

#include <kiln/runtime/dims.hpp>

#include <map>
#include <optional>
#include <random>

namespace kiln::detail::sim {

class Traffic;

/// The tensor behind a `tensor_map`.
struct MappedTensor {
  Dims shape;
  /// In bytes.
  Dims strides;
};

/// A launch's arguments, copied so that a graph can keep them.
struct Run {
  Dim3 cubes{};
  std::vector<Extent> tensors{};
  std::vector<MappedTensor> maps{};
  std::vector<std::byte> scalars{};
  /// With 0, everything runs in order.
  std::uint64_t seed = 0;
  /// Where accesses are counted, if anywhere.
  Traffic* traffic = nullptr;
};

/// What all the clusters of a launch have in common.
struct GridContext {
  GridContext(const Code& kernel, const Run& arguments)
      : code(kernel), run(arguments), tensors(kernel, arguments.tensors), random(arguments.seed) {}

  /// The `cube_pos` of a unit's cube, with x fastest.
  [[nodiscard]] std::int64_t cube_of(UnitId unit) const;

  const Code& code;
  const Run& run;
  Memory tensors;
  Sequences sequences;
  std::mt19937_64 random;
  Time now = 0;
  /// Counts the writes that changed memory. Until it moves, a unit that polls finds nothing new.
  std::uint64_t changes = 0;
  /// The first read of memory that nothing had written. Its units are held while the others go
  /// on, since a write that comes later makes it a race, which has a second line to report.
  std::optional<Error> early_read;
};

struct CubeContext {
  Memory shared;
  UnitId first_unit = 0;
  /// As `GridContext::cube_of` gives it.
  std::int64_t position = 0;
  bool has_ended = false;
  /// The latest access to `shared` by each unit of another cube, and by each agent of TMA's. The
  /// cube must outlast them.
  std::map<UnitId, Trace> visits{};
  /// By address.
  std::map<const std::byte*, MbarrierState> mbarriers{};
  /// By number.
  std::map<std::uint64_t, NamedBarrierState> named_barriers{};
  /// The `register_budget` of each warpgroup that has run one, by its first unit.
  std::map<UnitId, ValueId> budgets{};
};

struct ClusterContext {
  explicit ClusterContext(GridContext& launch);

  GridContext& grid;
  Ordering ordering;
  /// The release sequences of shared memory.
  Sequences sequences;
  /// By agent.
  std::map<UnitId, CommitQueue> commits;
  /// By rank.
  std::vector<CubeContext> cubes;
  /// A time before all that its cubes do.
  Time start = 0;
};

/// The coordinate of the `number`th point of a box, with x fastest.
std::int64_t coordinate(std::int64_t number, Dim3 box, Axis axis);

/// One lane of one value, for each unit of a plane, in the form that `Scalar::bits` describes.
using Row = std::array<std::uint64_t, plane_size>;

/// The values and the local arrays of one plane's units.
class Registers {
public:
  Registers(ClusterContext& cluster, CubeContext& cube, int first_unit);

  [[nodiscard]] const Code& code() const { return code_; }
  [[nodiscard]] const Function& function() const { return code_.function; }
  [[nodiscard]] GridContext& grid() const { return cluster_.grid; }
  [[nodiscard]] ClusterContext& cluster() const { return cluster_; }
  [[nodiscard]] CubeContext& cube() const { return cube_; }

  /// The number, in the cube, of the plane's unit 0.
  [[nodiscard]] int first_unit() const { return first_unit_; }
  [[nodiscard]] UnitId id_of(std::size_t unit) const {
    return cube_.first_unit + first_unit_ + unit;
  }
  /// All of the plane's units. The last plane of a cube may be short.
  [[nodiscard]] Mask all_units() const { return all_units_; }

  [[nodiscard]] Type type_of(ValueId id) const { return code_[id].type; }
  [[nodiscard]] const Array& local(ValueId id, std::size_t unit) const {
    return locals_[unit][code_[id].place];
  }

  /// A scalar stands for every lane.
  Row& row(ValueId id, int lane = 0) {
    const Slot& slot = code_[id];
    return rows_[slot.place + static_cast<std::size_t>(slot.type.lanes == 1 ? 0 : lane)];
  }

  /// Calls `compute(row)` to make a lane, and keeps it for the active units only. The others may
  /// be on another lap of a loop, and still need what they have.
  template <class Compute> void write(ValueId id, int lane, Mask active, const Compute& compute) {
    Row& target = row(id, lane);
    if (active == all_units_) {
      return compute(target);
    }
    compute(scratch_);
    for_each_unit(active, [&](std::size_t unit) { target[unit] = scratch_[unit]; });
  }

  /// Gives the active units the value of `from` in `to`.
  void copy(ValueId to, ValueId from, Mask active);
  /// The active units in which a bool holds.
  Mask where(ValueId condition, Mask active);

  /// One unit's scalar integer.
  [[nodiscard]] std::int64_t integer(ValueId id, std::size_t unit) {
    return static_cast<std::int64_t>(row(id)[unit]);
  }

  /// Reports a fault of one unit at an instruction's line.
  [[noreturn]] void fault(ValueId id, std::size_t unit, std::string_view what) const;

  /// By array.
  std::map<ValueId, AccumulatorState> accumulators;
  /// The round of its named barrier that the plane waits for.
  std::uint64_t awaited_round = 0;

private:
  const Code& code_;
  ClusterContext& cluster_;
  CubeContext& cube_;
  int first_unit_;
  Mask all_units_;
  std::vector<Row> rows_;
  Row scratch_{};
  /// By unit, if the kernel has local arrays.
  std::vector<Memory> locals_;
};

} // namespace kiln::detail::sim
