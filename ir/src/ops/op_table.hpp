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

/// A set of the classes below.
using OpClasses = std::uint16_t;

/// The classes that an op's row may name. A class that lies within another has its bit too.
namespace is {
/// Each lane of the result follows from the same lane of the operands.
inline constexpr OpClasses elementwise = 1U << 0;
/// Devices may differ in the last bits of the result.
inline constexpr OpClasses inexact = 1U << 1 | elementwise;
/// The op rearranges or combines the lanes of one unit's vectors.
inline constexpr OpClasses across_lanes = 1U << 2;
/// The result is something that the launch says about a tensor.
inline constexpr OpClasses tensor_fact = 1U << 3;
/// The result is a unit's or a cube's position, or the number of cubes.
inline constexpr OpClasses position = 1U << 4;
/// The op has a subscript, and its last attribute says whether that is checked.
inline constexpr OpClasses checkable = 1U << 5;
/// The op's attributes start with the order and the scope.
inline constexpr OpClasses atomic = 1U << 6 | checkable;
/// A whole plane, cube or cluster waits at it.
inline constexpr OpClasses barrier = 1U << 7;
/// Each unit gets a value from another unit of its plane.
inline constexpr OpClasses shuffle = 1U << 8;
/// The op leaves an iteration, a loop or the kernel.
inline constexpr OpClasses jump = 1U << 9;
/// The op drives the tensor cores, or the pipelines that feed them.
inline constexpr OpClasses pipelining = 1U << 10;
/// The op's rule requires a `Feature`, so no kernel for the CPU has it.
inline constexpr OpClasses gpu_only = 1U << 11;
/// The op is part of a GPU's pipelines, and has no form on the CPU.
inline constexpr OpClasses gpu_pipelining = pipelining | gpu_only;
/// The op sets up an mbarrier, arrives at one or waits for one.
inline constexpr OpClasses mbarrier = 1U << 12 | gpu_pipelining | checkable;
/// The four planes of a warpgroup run it as one.
inline constexpr OpClasses warpgroup_wide = 1U << 13 | gpu_pipelining;
/// TMA carries it out, between the shared array that is its first operand and a tensor.
inline constexpr OpClasses tma_copy = 1U << 14 | gpu_pipelining | checkable;
/// Such a copy of a box, through a tensor's map.
inline constexpr OpClasses box_copy = 1U << 15 | tma_copy;
} // namespace is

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
  OpClasses classes;
  /// Completes "cannot ... f16 and f32". If empty, that is "apply NAME to".
  std::string_view verb;
  std::size_t operands;
  TypeRule rule;
  Effect effect = Effect::None;
  std::span<const Attribute> attributes{};
  std::size_t blocks = 0;
  /// Whether it takes any number of operands beyond `operands`.
  bool is_variadic = false;

  [[nodiscard]] constexpr bool is_in(OpClasses wanted) const {
    return (classes & wanted) == wanted;
  }
};

const OpInfo& info(Op op);

/// Every row, in the order of `Op`.
std::span<const OpInfo> all_ops();

/// Throws an internal error. It ends a `switch` that must have a case for each op that reaches it.
[[noreturn]] void unhandled(Op op);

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

inline bool is_elementwise(Op op) { return info(op).is_in(is::elementwise); }
inline bool is_inexact(Op op) { return info(op).is_in(is::inexact); }
inline bool is_across_lanes(Op op) { return info(op).is_in(is::across_lanes); }
inline bool is_tensor_fact(Op op) { return info(op).is_in(is::tensor_fact); }
inline bool is_position(Op op) { return info(op).is_in(is::position); }
inline bool is_checkable(Op op) { return info(op).is_in(is::checkable); }
inline bool is_atomic(Op op) { return info(op).is_in(is::atomic); }
inline bool is_barrier(Op op) { return info(op).is_in(is::barrier); }
inline bool is_shuffle(Op op) { return info(op).is_in(is::shuffle); }
inline bool is_jump(Op op) { return info(op).is_in(is::jump); }
inline bool is_pipelining(Op op) { return info(op).is_in(is::pipelining); }
inline bool is_mbarrier(Op op) { return info(op).is_in(is::mbarrier); }
inline bool is_warpgroup_wide(Op op) { return info(op).is_in(is::warpgroup_wide); }
inline bool is_tma_copy(Op op) { return info(op).is_in(is::tma_copy); }
inline bool is_box_copy(Op op) { return info(op).is_in(is::box_copy); }

constexpr bool is_plain_load(Op op) { return op == Op::Load || op == Op::LoadVector; }

constexpr bool is_plain_store(Op op) { return op == Op::Store || op == Op::StoreVector; }

/// Whether the operands start with an array and a subscript.
inline bool is_access(Op op) { return is_plain_load(op) || is_plain_store(op) || is_atomic(op); }

constexpr bool is_loop(Op op) { return op == Op::For || op == Op::While; }

constexpr bool is_ptx(Op op) { return op == Op::Ptx || op == Op::PurePtx; }

/// Whether TMA fills shared memory for it, and counts the bytes on an mbarrier.
constexpr bool is_tma_load(Op op) { return op == Op::TmaLoad || op == Op::BulkLoad; }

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
