// One row per operation. The builder, the verifier, the printer and the passes all read it.
#pragma once

#include "ir/src/function.hpp"

#include <optional>
#include <span>
#include <string_view>

namespace kiln::detail {

/// How freely an instruction may move, from most to least.
enum class Effect : std::uint8_t {
  None,       ///< Depends on its operands alone.
  ReadsVar,   ///< Stays between the writes around it, but is harmless to run needlessly.
  MayFault,   ///< Must not run needlessly.
  Collective, ///< Needs the same units to reach it.
  Loads,      ///< Reads memory.
  Ordered,    ///< Keeps its place, and stays even if nothing uses it.
};

/// A host constant that an instruction carries.
struct Attribute {
  std::string_view name{};
  /// The words for its values. Without any, it is a number.
  std::span<const std::string_view> words{};
  /// If it is optional: its value where the text or the Builder's caller leaves it out.
  std::optional<std::int64_t> unless_given{};
};

/// Gives the result type of an instruction whose counts match its row, or throws.
using TypeRule = Type (*)(const Function&, const Instruction&);

struct OpInfo {
  Op op;
  std::string_view name;
  /// Completes "cannot ... f16 and f32". If empty, that is "apply NAME to".
  std::string_view verb;
  std::size_t operands;
  TypeRule rule;
  Effect effect = Effect::None;
  std::span<const Attribute> attributes{};
  std::size_t blocks = 0;
  /// Whether it takes any number of operands beyond `operands`.
  bool is_variadic = false;
};

const OpInfo& info(Op op);

/// The `offset` of a shared array that no pass has placed.
inline constexpr std::int64_t unplaced = -1;

/// Completes a list of attributes that stops before optional ones.
void add_optional_attributes(Instruction& instruction);

/// Checks an instruction against its row, and gives its result type.
Type infer_type(const Function& function, const Instruction& instruction);

/// The strongest effect of an instruction and of those in its blocks.
Effect effect_of(const Function& function, ValueId id);

/// Whether the result is seen inside the first block, and not after: a loop's counter.
constexpr bool is_seen_inside(Op op) { return op == Op::For; }

/// Whether each lane of the result follows from the same lane of the operands.
constexpr bool is_elementwise(Op op) { return op >= Op::Add && op <= Op::Splat; }

/// Whether devices may differ in the last bits of the result.
constexpr bool is_inexact(Op op) { return op >= Op::Rsqrt && op <= Op::ApproxTanh; }

/// Whether the result is something that the launch says about a tensor.
constexpr bool is_tensor_fact(Op op) { return op >= Op::Len && op <= Op::Stride; }

/// Its attributes start with the order and the scope.
constexpr bool is_atomic(Op op) { return op >= Op::AtomicLoad && op <= Op::AtomicCompareExchange; }

/// Whether the operands start with an array and a subscript.
constexpr bool is_access(Op op) { return op == Op::Load || op == Op::Store || is_atomic(op); }

constexpr bool is_loop(Op op) { return op == Op::For || op == Op::While; }

constexpr bool is_jump(Op op) { return op >= Op::Break && op <= Op::Return; }

constexpr bool is_ptx(Op op) { return op == Op::Ptx || op == Op::PurePtx; }

/// Whether it drives the tensor cores, or the pipelines that feed them.
constexpr bool is_pipelining(Op op) { return op >= Op::Mma && op <= Op::AllowNext; }

constexpr bool is_mbarrier(Op op) { return op >= Op::MbarrierInit && op <= Op::MbarrierWait; }

constexpr bool is_tma_copy(Op op) { return op == Op::TmaLoad || op == Op::TmaStore; }

/// Whether the four planes of a warpgroup run it as one.
constexpr bool is_warpgroup_wide(Op op) { return op >= Op::Wgmma && op <= Op::RegisterBudget; }

/// Whether its last attribute is `checked`.
constexpr bool is_checkable(Op op) {
  return is_access(op) || op == Op::Bounded || op == Op::Tile ||
         (op >= Op::LoadMatrices && op <= Op::CopyAsync) || is_mbarrier(op) || is_tma_copy(op);
}

/// Whether a GPU tests the instruction's subscript.
inline bool is_checked(const Instruction& instruction) {
  return is_checkable(instruction.op) && instruction.attributes.back() != 0;
}

/// Whether it is an integer division whose divisor is not plainly positive.
bool may_divide_by_zero(const Function& function, const Instruction& instruction);

/// Whether a GPU or the CPU makes it a fault that this instruction's divisor is 0.
bool tests_divisor(const Function& function, const Instruction& instruction);

/// Whether they test anything in it: a subscript, a divisor or an assertion.
inline bool has_check(const Function& function, const Instruction& instruction) {
  return is_checked(instruction) || instruction.op == Op::Assert ||
         tests_divisor(function, instruction);
}

/// Whether a `ptx` has a body that does the same in the IR.
inline bool is_portable(const Instruction& ptx) { return ptx.attributes[1] != 0; }

/// Whether a `ptx` is only for the specific form of the architecture that it needs: sm_90a.
inline bool is_specific(const Instruction& ptx) { return ptx.attributes[2] != 0; }

/// Whether the target has the instructions of a `ptx`.
inline bool runs_on(const Instruction& ptx, const Target& target) {
  if (!target.has(Feature::InlinePtx)) {
    return false;
  }
  return is_specific(ptx) ? target.architecture == ptx.attributes[0] && target.architecture_specific
                          : target.architecture >= ptx.attributes[0];
}

/// Whether that block of the instruction ends with a `yield`.
inline bool yields(const Instruction& owner, std::size_t block) {
  if (is_ptx(owner.op)) {
    return is_portable(owner) && owner.type.space == Space::Value;
  }
  return owner.op == Op::Guard || (owner.op == Op::While && block == 0);
}

} // namespace kiln::detail
