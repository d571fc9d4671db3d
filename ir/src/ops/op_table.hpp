// One row per operation. The builder, the verifier, the printer and the passes all read it.
#pragma once

#include "ir/src/function.hpp"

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
};

/// Gives the result type of an instruction whose counts match its row, or throws.
using TypeRule = Type (*)(const Function&, const Instruction&);

struct OpInfo {
  Op op;
  std::string_view name;
  /// Completes "cannot ... f16 and f32".
  std::string_view verb;
  std::size_t operands;
  TypeRule rule;
  Effect effect = Effect::None;
  std::span<const Attribute> attributes{};
  std::size_t blocks = 0;
};

const OpInfo& info(Op op);

/// Checks an instruction against its row, and gives its result type.
Type infer_type(const Function& function, const Instruction& instruction);

/// The strongest effect of an instruction and of those in its blocks.
Effect effect_of(const Function& function, ValueId id);

/// Whether the result is seen inside the first block, and not after: a loop's counter.
constexpr bool is_seen_inside(Op op) { return op == Op::For; }

/// Whether that block of the operation ends with a `yield`.
constexpr bool yields(Op op, std::size_t block) {
  return op == Op::Guard || (op == Op::While && block == 0);
}

} // namespace kiln::detail
