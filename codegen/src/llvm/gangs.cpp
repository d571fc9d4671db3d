// Everything starts as uniform, and walks over the kernel take that back until nothing changes.
#include "codegen/src/llvm/gangs.hpp"

#include "ir/src/ops/op_rows.hpp"
#include "ir/src/passes/intervals.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include <bit>

namespace kiln::detail::native {
namespace {

/// The elements of a gang's widest value. More would hide latency no better, and would spill.
constexpr int gang_elements = 32;
/// A row of the cube is worth a smaller gang, down to this, since the positions are then ramps.
constexpr int least_gang_for_a_row = 8;
/// Keeps the arithmetic on strides from overflowing.
constexpr std::int64_t longest_stride = std::int64_t{1} << 24;

constexpr Spread uniform{};
constexpr Spread varying{.kind = Spread::Kind::Varying};
constexpr Spread aligned_ramp{.kind = Spread::Kind::Ramp, .stride = 1, .is_aligned = true};

Spread ramp_of(std::int64_t stride) {
  if (stride == 0) {
    return uniform;
  }
  return std::abs(stride) > longest_stride ? varying
                                           : Spread{.kind = Spread::Kind::Ramp, .stride = stride};
}

int choose_gang_size(const Function& function) {
  int lanes = 1;
  int elements = gang_elements;
  walk(function, function.body, [&](ValueId id) {
    lanes = std::max(lanes, function[id].type.lanes);
    if (is_shuffle(function[id].op) || function[id].op == Op::Ballot) {
      elements = plane_units * max_lanes; // A shuffle between gangs would go through memory.
    }
  });
  const Dim3 units = function.header.cube_dim;
  const auto for_lanes = std::bit_floor(static_cast<std::uint64_t>(elements / lanes));
  const auto for_cube = std::bit_ceil(static_cast<std::uint64_t>(units.count()));
  const auto size = std::min({for_lanes, for_cube, std::uint64_t{plane_units}});
  const std::uint64_t row = std::uint64_t{1} << std::countr_zero(std::uint64_t(units.x));
  const bool follows_rows = units.x != units.count() && row >= least_gang_for_a_row;
  return static_cast<int>(follows_rows ? std::min(size, row) : size);
}

/// What decides whether the units of a gang agree on an instruction's result.
enum class Agreement : std::uint8_t { Always, Never, ByPosition, ByOperands };

constexpr Agreement choose_agreement(const OpInfo& row) {
  if (row.is_in(is::atomic) || row.is_in(is::shuffle) || row.is_in(is::gpu_only)) {
    return Agreement::Never;
  }
  if (row.is_in(is::elementwise) || row.is_in(is::across_lanes) || row.is_in(is::tensor_fact)) {
    return Agreement::ByOperands;
  }
  // clang-format off
  switch (row.op) {
  case Op::UnitPos: case Op::AbsolutePos: return Agreement::ByPosition;
  case Op::Local: case Op::Elect: return Agreement::Never;
  case Op::Parameter: case Op::Shared: case Op::Constant: case Op::CubePos: case Op::CubeCount:
  case Op::Ballot: return Agreement::Always;
  case Op::Get: case Op::Bounded: case Op::Load: case Op::LoadVector:
  // These have no result.
  case Op::Store: case Op::StoreVector: case Op::PlaneBarrier: case Op::Barrier: case Op::Fence:
  case Op::NamedBarrier: case Op::NamedArrive: case Op::AwaitPrevious: case Op::AllowNext:
  case Op::Residency: case Op::Print: case Op::Assert: case Op::Yield:
  // `visit_block` follows these itself.
  case Op::Var: case Op::Set: case Op::Break: case Op::Continue: case Op::Return: case Op::If:
  case Op::For: case Op::While: case Op::Guard: case Op::Ptx: case Op::PurePtx:
    return Agreement::ByOperands;
  default: unhandled(row.op);
  }
  // clang-format on
}

constexpr OpDispatch agreements(choose_agreement);

class SpreadFinder {
public:
  SpreadFinder(const Function& function, Gangs& gangs)
      : function_(function), gangs_(gangs), declared_at_(function.instructions.size()),
        intervals_(intervals_of(function)) {}

  void run() {
    std::vector<GangFacts> before;
    while (before != gangs_.facts) {
      before = gangs_.facts;
      visit_block(function_.body);
    }
  }

private:
  GangFacts& facts(ValueId id) { return gangs_.facts[index_of(id)]; }
  Spread spread(ValueId id) { return facts(id).spread; }

  bool are_uniform(llvm::ArrayRef<ValueId> ids) {
    return llvm::all_of(ids, [&](ValueId id) { return spread(id).is_uniform(); });
  }

  /// Whether the units that enter this branch or loop may take different paths through it.
  bool parts_units(ValueId owner) {
    const Instruction& instruction = function_[owner];
    if (instruction.op == Op::If || instruction.op == Op::Guard) {
      return !spread(instruction.operands[0]).is_uniform();
    }
    return facts(owner).is_divergent;
  }

  void visit_block(const Block& block) {
    for (const ValueId id : block) {
      const Instruction& instruction = function_[id];
      if (instruction.op == Op::Var) {
        declared_at_[index_of(id)] = owners_.size();
        assign(id, instruction.operands[0]);
      } else if (instruction.op == Op::Set) {
        assign(instruction.operands[0], instruction.operands[1]);
      } else if (is_jump(instruction.op)) {
        jump(instruction.op);
      } else if (instruction.blocks.empty()) {
        facts(id).spread = spread_of(instruction);
      } else {
        visit_owner(id);
      }
    }
  }

  void assign(ValueId variable, ValueId value) {
    const auto since = llvm::ArrayRef(owners_).drop_front(declared_at_[index_of(variable)]);
    if (!spread(value).is_uniform() ||
        llvm::any_of(since, [&](ValueId owner) { return parts_units(owner); })) {
      facts(variable).spread = varying;
    }
  }

  void jump(Op op) {
    bool is_partial = false;
    for (const ValueId owner : llvm::reverse(owners_)) {
      if (is_loop(function_[owner].op)) {
        facts(owner).is_divergent |= is_partial;
        if (op != Op::Return) {
          return;
        }
      }
      is_partial = is_partial || parts_units(owner);
      facts(owner).loses_units |= is_partial;
    }
  }

  void visit_owner(ValueId id) {
    const Instruction& owner = function_[id];
    if (owner.op == Op::For) {
      const Spread start = spread(owner.operands[0]);
      facts(id).is_divergent |= !are_uniform(owner.operands);
      facts(id).spread = spread(owner.operands[2]).is_uniform() && !start.is_varying()
                             ? ramp_of(start.stride)
                             : varying;
    }
    owners_.push_back(id);
    for (const Block& block : owner.blocks) {
      visit_block(block);
    }
    owners_.pop_back();
    if (!yields(owner, 0)) {
      return;
    }
    const Spread yielded = spread(function_[owner.blocks[0].back()].operands[0]);
    if (owner.op == Op::While) {
      facts(id).is_divergent |= !yielded.is_uniform();
    } else if (owner.op == Op::Guard) {
      facts(id).spread = yielded.is_uniform() && are_uniform(owner.operands) ? uniform : varying;
    } else {
      facts(id).spread = yielded;
    }
  }

  Spread spread_of(const Instruction& instruction) {
    const bool is_plane =
        gangs_.size == plane_units && function_.header.cube_dim.count() % plane_units == 0;
    if (instruction.op == Op::Shuffle && is_plane && spread(instruction.operands[1]).is_uniform()) {
      return uniform; // It is a broadcast.
    }
    switch (agreements[instruction.op]) {
    case Agreement::Always: return uniform;
    case Agreement::Never: return varying;
    case Agreement::ByPosition:
      return position(static_cast<Axis>(instruction.attributes[0]), instruction.op);
    case Agreement::ByOperands: break;
    }
    if (are_uniform(instruction.operands)) {
      return uniform;
    }
    const bool may_ramp =
        kind_of(instruction.type.dtype) == Kind::Int && instruction.type.lanes == 1 &&
        llvm::none_of(instruction.operands, [&](ValueId id) { return spread(id).is_varying(); });
    return may_ramp ? arithmetic(instruction) : varying;
  }

  [[nodiscard]] Spread position(Axis axis, Op op) const {
    const Dim3 units = function_.header.cube_dim;
    const bool is_flat = axis == Axis::All || (axis == Axis::X && units.x == units.count());
    if (is_flat) {
      return op == Op::UnitPos || units.count() % gangs_.size == 0 ? aligned_ramp : ramp_of(1);
    }
    if (units.x % gangs_.size == 0) {
      return axis == Axis::X ? aligned_ramp : uniform;
    }
    return std::array{units.x, units.y, units.z}.at(static_cast<std::size_t>(axis)) == 1 ? uniform
                                                                                         : varying;
  }

  /// Some operand is a ramp, and none is varying. Ramps wrap as their dtype does.
  Spread arithmetic(const Instruction& instruction) {
    const llvm::ArrayRef<ValueId> operands = instruction.operands;
    const Spread left = spread(operands.front());
    const Spread right = spread(operands.back());
    const std::optional<std::int64_t> constant = small_constant(operands.back());
    switch (instruction.op) {
    case Op::Add:
    case Op::WrappingAdd: return ramp_of(left.stride + right.stride);
    case Op::Subtract:
    case Op::WrappingSubtract: return ramp_of(left.stride - right.stride);
    case Op::Multiply:
    case Op::WrappingMultiply: {
      const auto factor = constant ? constant : small_constant(operands.front());
      return factor ? ramp_of((left.stride + right.stride) * *factor) : varying;
    }
    case Op::Cast: return converted(operands[0], instruction.type.dtype);
    case Op::ShiftRight:
      if (constant && *constant < 16 && left.stride % (1 << *constant) == 0 &&
          cannot_wrap(operands[0])) {
        return ramp_of(left.stride >> *constant);
      }
      [[fallthrough]];
    default: return left.is_aligned && constant ? split(instruction.op, *constant) : varying;
    }
  }

  /// Its value, if it is a constant from 0 to the longest stride.
  [[nodiscard]] std::optional<std::int64_t> small_constant(ValueId id) const {
    const Instruction& instruction = function_[id];
    const bool is_small = instruction.op == Op::Constant && instruction.attributes[0] >= 0 &&
                          instruction.attributes[0] <= longest_stride;
    return is_small ? std::optional(instruction.attributes[0]) : std::nullopt;
  }

  /// Whether a ramp is aligned, or its active units' values lie a whole gang's length inside its
  /// dtype.
  bool cannot_wrap(ValueId ramp) {
    const Interval values = intervals_[index_of(ramp)];
    const std::int64_t length = std::abs(spread(ramp).stride) * gangs_.size;
    return spread(ramp).is_aligned ||
           Interval{values.lowest - length, values.highest + length}.is_within(
               all_values(function_.lowered(function_[ramp].type.dtype)));
  }

  /// A ramp that wrapped is none once it is wider.
  Spread converted(ValueId ramp, StorageType dtype) {
    const Spread from = spread(ramp);
    const StorageType old = function_.lowered(function_[ramp].type.dtype);
    const std::size_t bytes = size_of(function_.lowered(dtype));
    if (bytes < 4) {
      return varying;
    }
    if (bytes < size_of(old)) {
      return ramp_of(from.stride);
    }
    return bytes == size_of(old) || cannot_wrap(ramp) ? from : varying;
  }

  /// What an aligned ramp gives when a constant cuts it between gangs.
  [[nodiscard]] Spread split(Op op, std::int64_t constant) const {
    const std::int64_t size = gangs_.size;
    const bool is_between = constant > 0 && constant % size == 0;
    switch (op) {
    case Op::Divide: return is_between ? uniform : varying;
    case Op::Remainder: return is_between ? aligned_ramp : varying;
    case Op::ShiftRight: return constant >= std::countr_zero(unsigned(size)) ? uniform : varying;
    case Op::And: return constant % size == size - 1 ? aligned_ramp : varying;
    default: return varying;
    }
  }

  const Function& function_;
  Gangs& gangs_;
  /// The branches and loops around the instruction that is being visited, outermost first.
  std::vector<ValueId> owners_;
  /// By `index_of` a variable: how many of those are around its declaration.
  std::vector<std::size_t> declared_at_;
  /// The range of each integer, by `index_of`.
  std::vector<Interval> intervals_;
};

/// Whether a Return or a Break, as `leaving` says, ends `owner`. A break ends the innermost loop.
bool may_leave(const Function& function, ValueId owner, Op leaving) {
  return std::ranges::any_of(function[owner].blocks, [&](const Block& block) {
    return std::ranges::any_of(block, [&](ValueId id) {
      const Op op = function[id].op;
      return op == leaving ||
             ((leaving == Op::Return || !is_loop(op)) && may_leave(function, id, leaving));
    });
  });
}

} // namespace

bool is_polling(const Function& function, ValueId loop) {
  bool has_atomic = false;
  if (is_loop(function[loop].op)) {
    walk(function, {loop}, [&](ValueId id) { has_atomic |= is_atomic(function[id].op); });
  }
  return has_atomic && (function[loop].op == Op::While || may_leave(function, loop, Op::Break) ||
                        may_leave(function, loop, Op::Return));
}

Gangs form_gangs(const Function& function) {
  Gangs gangs{.facts = std::vector<GangFacts>(function.instructions.size())};
  walk(function, function.body, [&](ValueId id) { gangs.polls |= is_polling(function, id); });
  // A unit could wait for ever for one that is in step with it.
  gangs.size = gangs.polls ? 1 : choose_gang_size(function);
  gangs.count = static_cast<int>(llvm::divideCeil(function.header.cube_dim.count(), gangs.size));
  if (gangs.size > 1) {
    SpreadFinder(function, gangs).run();
  }
  return gangs;
}

} // namespace kiln::detail::native
