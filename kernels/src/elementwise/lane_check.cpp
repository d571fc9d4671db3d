// Follows each lane through the function's instructions. So a function may take a vector apart, if
// it treats every lane alike and puts each back in its place.
#include "kernels/src/elementwise/lane_check.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/ops/op_table.hpp"

#include <kiln/frontend/var.hpp>

#include <llvm/ADT/Hashing.h>
#include <llvm/ADT/ScopeExit.h>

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

class LaneTracer {
public:
  explicit LaneTracer(const Function& function)
      : function_(function), origins_(function.instructions.size()) {}

  /// The function's first `operands` variables hold its operands, and its last `results` its
  /// results.
  void check(std::size_t operands, std::size_t results, int lanes) {
    operands_left_ = operands;
    lanes_ = lanes;
    trace(function_.body, {});
    for (const ValueId result : std::span(function_.body).last(results)) {
      const LaneOrigins& origins = of(result);
      for (int k = 0; k < lanes; ++k) {
        const LaneOrigin& origin = origins[k % origins.size()];
        if ((origin.sources & ~(1U << k)) != 0 || origin.formula != origins.front().formula) {
          refuse(origin.crossing, "works across the lanes of a vector");
        }
      }
    }
  }

private:
  [[noreturn]] void refuse(Location at, std::string_view offence) const {
    fail(ErrorKind::InvalidKernel, at,
         "the function of {} {}, so its result would depend on the plan; it must work lane by "
         "lane, and ops::reduce can combine elements",
         function_.header.name, offence);
  }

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
    if (instruction.op == Op::Var && operands_left_ > 0) {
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
      if (involves_other_units(instruction.op)) {
        refuse(instruction.location, fmt::format("uses {}", info(instruction.op).name));
      }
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
    // A loop's second lap sees what its first has set.
    for (int lap = 0; lap < (is_loop(owner.op) ? 2 : 1); ++lap) {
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
  std::size_t operands_left_ = 0;
  int lanes_ = 1;
};

/// False if the function cannot take vectors of so many lanes.
bool check_on_lanes(const Elementwise& function, std::span<const StorageType> dtypes, int lanes,
                    const FunctionHeader& header) {
  const auto expansion = std::make_shared<Expansion>(header);
  const auto abandon = llvm::make_scope_exit([&] { expansion->abandon(); });
  Scope s(expansion->builder());
  std::vector<Number> operands;
  for (const StorageType dtype : dtypes) {
    operands.push_back(Var(s.constant(0, dtype, lanes)).get());
  }
  std::vector<Number> results;
  try {
    results = function.expand(s, operands);
  } catch (const Error&) {
    return false;
  }
  std::ranges::for_each(results, Probe::keep);
  LaneTracer(expansion->function()).check(operands.size(), results.size(), lanes);
  return true;
}

} // namespace

void check_lane_by_lane(const Elementwise& function, std::span<const StorageType> dtypes, int lanes,
                        const Fingerprint& fingerprint, const Target& target,
                        std::string_view kernel) {
  // A function that has passed lately is spared another expansion.
  thread_local std::array<Fingerprint, 64> passed{};
  Fingerprint& entry = passed.at(fingerprint[0] % passed.size());
  if (entry == fingerprint) {
    return;
  }
  const FunctionHeader header{
      .name = std::string(kernel), .target = target, .cube_dim = {0, 0, 0}, .index_dtype = i64};
  if (!check_on_lanes(function, dtypes, std::max(lanes, 2), header)) {
    check_on_lanes(function, dtypes, 1, header); // One that branches takes only single lanes.
  }
  entry = fingerprint;
}

} // namespace kiln::detail
