// Follows each lane through the function's instructions. So a function may take a vector apart, if
// it treats every lane alike and puts each back in its place.
#include "ir/src/function/lane_check.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/ops/op_table.hpp"

#include <llvm/ADT/Hashing.h>

#include <functional>

namespace kiln::detail {
namespace {

/// How one lane of a value comes about.
struct LaneOrigin {
  /// A bit for each lane of the operands that it depends on.
  std::uint32_t sources = 0;
  /// Equal for two lanes that the same operations compute, each from its own sources.
  llvm::hash_code formula{0};
  /// The line at which lanes were first taken apart or mixed on the way.
  Location crossing{};

  void depend_on(const LaneOrigin& other) {
    sources |= other.sources;
    formula = llvm::hash_combine(formula, other.formula);
    crossing = crossing.line == 0 ? other.crossing : crossing;
  }
};

using LaneOrigins = std::vector<LaneOrigin>;

bool involves_other_units(Op op) {
  return is_position(op) || is_barrier(op) || is_pipelining(op) ||
         info(op).effect == Effect::Collective || op == Op::Fence || op == Op::Shared;
}

[[noreturn]] void refuse_function(Location at, std::string_view offence) {
  fail(ErrorKind::InvalidKernel, at,
       "a fused function {}, so its result would depend on the plan; it must work lane by lane, "
       "and ops::reduce can combine elements",
       offence);
}

class LaneTracer {
public:
  explicit LaneTracer(const Function& function)
      : function_(function), origins_(function.instructions.size()),
        operands_left_(function.parameters().size()),
        lanes_(function[function.results.front()].type.lanes) {}

  void check() {
    trace(function_.body, {});
    for (const ValueId result : function_.results) {
      const LaneOrigins& origins = of(result);
      for (int k = 0; k < lanes_; ++k) {
        const LaneOrigin& origin = origins[k % origins.size()];
        if ((origin.sources & ~(1U << k)) != 0 || origin.formula != origins.front().formula) {
          refuse_function(origin.crossing, "works across the lanes of a vector");
        }
      }
    }
  }

private:
  LaneOrigins& of(ValueId id) { return origins_[index_of(id)]; }

  /// Each of `lanes` depends on the same lane of `id`, or on its only one.
  void depend_on(LaneOrigins& lanes, ValueId id) {
    const LaneOrigins given = of(id);
    for (std::size_t k = 0; k < lanes.size(); ++k) {
      lanes[k].depend_on(given[k % given.size()]);
    }
  }

  LaneOrigin all_of(llvm::ArrayRef<ValueId> values) {
    LaneOrigin all;
    for (const ValueId id : values) {
      std::ranges::for_each(of(id), std::bind_front(&LaneOrigin::depend_on, &all));
    }
    return all;
  }

  LaneOrigins crossed(const Instruction& instruction) {
    const LaneOrigins& from = of(instruction.operands[0]);
    LaneOrigins lanes;
    if (instruction.op == Op::Extract) {
      lanes = {from[instruction.attributes[0]]};
      // With single lanes, a vector's other lanes are not there to be seen.
      lanes[0].sources <<= lanes_ == 1 && from.size() == 1 ? 1U : 0U;
    } else if (instruction.op == Op::Join) {
      for (const ValueId part : instruction.operands) {
        lanes.insert(lanes.end(), of(part).begin(), of(part).end());
      }
    } else if (instruction.op == Op::Dot) {
      lanes = {all_of(instruction.operands)};
    } else { // A reinterpret cuts each lane into several, or makes one of several.
      lanes.resize(instruction.type.lanes);
      const std::size_t pieces = std::max(lanes.size(), from.size());
      for (std::size_t k = 0; k < pieces; ++k) {
        LaneOrigin& to = lanes[k * lanes.size() / pieces];
        to.depend_on(from[k * from.size() / pieces]);
        to.formula = llvm::hash_combine(to.formula, k % (pieces / from.size()));
      }
    }
    for (LaneOrigin& lane : lanes) {
      lane.crossing = lane.crossing.line == 0 ? instruction.location : lane.crossing;
    }
    return lanes;
  }

  LaneOrigins computed(const Instruction& instruction) {
    if (is_across_lanes(instruction.op)) {
      return crossed(instruction);
    }
    LaneOrigins lanes(instruction.type.lanes,
                      {.formula = llvm::hash_combine(instruction.op, instruction.type.dtype,
                                                     llvm::ArrayRef(instruction.attributes))});
    if (instruction.op == Op::Parameter) {
      --operands_left_;
      for (std::size_t k = 0; k < lanes.size(); ++k) {
        lanes[k] = {.sources = 1U << k, .formula = llvm::hash_value(operands_left_)};
      }
      return lanes;
    }
    for (const ValueId operand : instruction.operands) {
      depend_on(lanes, operand);
    }
    return lanes;
  }

  /// `control` is what decides whether the block runs. Gives what decides whether it runs to its
  /// end, with what it yields in `yielded`.
  LaneOrigin trace(const Block& block, LaneOrigin control, LaneOrigins* yielded = nullptr) {
    LaneOrigin jumps;
    for (const ValueId id : block) {
      const Instruction& instruction = function_[id];
      of(id) = computed(instruction);
      if (instruction.op == Op::Set || instruction.op == Op::Store) {
        LaneOrigins& place = of(instruction.operands[0]);
        for (const ValueId operand : llvm::ArrayRef(instruction.operands).drop_front()) {
          depend_on(place, operand);
        }
        std::ranges::for_each(place, [&](LaneOrigin& lane) { lane.depend_on(control); });
      } else if (instruction.op == Op::Yield && yielded != nullptr) {
        depend_on(*yielded, instruction.operands[0]);
      } else if (is_jump(instruction.op)) {
        jumps.depend_on(control);
      } else if (const LaneOrigin inner = trace_blocks(id, control); inner.sources != 0) {
        jumps.depend_on(inner);
        control.depend_on(inner);
      }
    }
    return jumps;
  }

  /// Gives what decides whether the instruction jumps out of the block that holds it.
  LaneOrigin trace_blocks(ValueId id, LaneOrigin control) {
    const Instruction& owner = function_[id];
    LaneOrigin jumps;
    // A loop's second iteration sees what its first has set.
    for (int iteration = 0; iteration < (is_loop(owner.op) ? 2 : 1); ++iteration) {
      for (const Block& nested : owner.blocks) {
        control.depend_on(owner.op == Op::Guard ? of(owner.operands[0]).front() : of(id).front());
        jumps.depend_on(trace(nested, control, &of(id)));
      }
      control.depend_on(jumps);
    }
    return is_loop(owner.op) ? LaneOrigin{} : jumps;
  }

  const Function& function_;
  std::vector<LaneOrigins> origins_;
  std::size_t operands_left_;
  int lanes_;
};

} // namespace

void check_alone(const Function& function) {
  for (const Instruction& instruction : function.instructions) {
    if (involves_other_units(instruction.op)) {
      refuse_function(instruction.location, fmt::format("uses {}", info(instruction.op).name));
    }
  }
}

void check_lane_by_lane(const Function& function) {
  check_alone(function);
  LaneTracer(function).check();
}

} // namespace kiln::detail
