// The op table.
#include "ir/src/ops/op_table.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/ops/type_rules.hpp"

#include <algorithm>
#include <array>

namespace kiln::detail {
namespace {

constexpr auto axis_words = std::to_array<std::string_view>({"x", "y", "z", "all"});
constexpr auto order_words =
    std::to_array<std::string_view>({"relaxed", "acquire", "release", "acq_rel"});

namespace with {
constexpr std::array rank{Attribute{"rank"}};
constexpr std::array length{Attribute{"len"}};
constexpr std::array bits{Attribute{"bits"}};
constexpr std::array dimension{Attribute{"axis"}};
constexpr std::array lane{Attribute{"lane"}};
constexpr std::array axis{Attribute{"axis", axis_words}};
constexpr std::array order{Attribute{"order", order_words}};
} // namespace with

constexpr std::string_view atomically = "use an atomic on";

using namespace rules;
using enum Effect;

// clang-format off
constexpr auto table = std::to_array<OpInfo>({
  // op              name             verb          operands  rule        effect, attributes, blocks
  {Op::Parameter,    "parameter",     "declare",           0, parameter,  Ordered, with::rank},
  {Op::Shared,       "shared",        "declare",           0, shared,     Ordered, with::length},
  {Op::Var,          "var",           "make a Var of",     1, var,        Ordered},
  {Op::Constant,     "constant",      "make",              0, constant,   None, with::bits},

  {Op::Len,          "len",           "take the len of",   1, extent},
  {Op::BufferLen,    "buffer_len",    "take the len of",   1, extent},
  {Op::Shape,        "shape",         "take the shape of", 1, extent,     None, with::dimension},
  {Op::Stride,       "stride",        "take a stride of",  1, extent,     None, with::dimension},

  {Op::UnitPos,      "unit_pos",      "read",              0, position,   None, with::axis},
  {Op::CubePos,      "cube_pos",      "read",              0, position,   None, with::axis},
  {Op::CubeCount,    "cube_count",    "read",              0, position,   None, with::axis},
  {Op::AbsolutePos,  "absolute_pos",  "read",              0, position,   None, with::axis},

  {Op::Add,          "add",           "add",               2, numeric},
  {Op::Subtract,     "subtract",      "subtract",          2, numeric},
  {Op::Multiply,     "multiply",      "multiply",          2, numeric},
  {Op::Divide,       "divide",        "divide",            2, numeric,    MayFault},
  {Op::Remainder,    "remainder",     "apply % to",        2, integral,   MayFault},
  {Op::Negate,       "negate",        "negate",            1, numeric},
  {Op::Abs,          "abs",           "apply abs to",      1, numeric},
  {Op::Min,          "min",           "apply min to",      2, numeric},
  {Op::Max,          "max",           "apply max to",      2, numeric},

  {Op::And,          "and",           "apply & to",        2, bitwise},
  {Op::Or,           "or",            "apply | to",        2, bitwise},
  {Op::Xor,          "xor",           "apply ^ to",        2, bitwise},
  {Op::Not,          "not",           "invert",            1, bitwise},
  {Op::ShiftLeft,    "shift_left",    "apply << to",       2, integral},
  {Op::ShiftRight,   "shift_right",   "apply >> to",       2, integral},

  {Op::Equal,        "equal",         "compare",           2, comparison},
  {Op::NotEqual,     "not_equal",     "compare",           2, comparison},
  {Op::Less,         "less",          "compare",           2, comparison},
  {Op::LessEqual,    "less_equal",    "compare",           2, comparison},
  {Op::Greater,      "greater",       "compare",           2, comparison},
  {Op::GreaterEqual, "greater_equal", "compare",           2, comparison},

  {Op::Sqrt,         "sqrt",          "apply sqrt to",     1, floating},
  {Op::Rsqrt,        "rsqrt",         "apply rsqrt to",    1, floating},
  {Op::Exp,          "exp",           "apply exp to",      1, floating},
  {Op::Log,          "log",           "apply log to",      1, floating},
  {Op::Sin,          "sin",           "apply sin to",      1, floating},
  {Op::Cos,          "cos",           "apply cos to",      1, floating},
  {Op::Tanh,         "tanh",          "apply tanh to",     1, floating},
  {Op::Erf,          "erf",           "apply erf to",      1, floating},
  {Op::Pow,          "pow",           "apply pow to",      2, floating},
  {Op::Floor,        "floor",         "apply floor to",    1, floating},
  {Op::Ceil,         "ceil",          "apply ceil to",     1, floating},
  {Op::IsNan,        "is_nan",        "apply is_nan to",   1, float_test},

  {Op::Select,       "select",        "select with",       3, selection},
  {Op::Cast,         "cast",          "cast",              1, conversion},
  {Op::Reinterpret,  "reinterpret",   "reinterpret",       1, same_bits},
  {Op::Splat,        "splat",         "splat",             1, splat},
  {Op::Extract,      "extract",       "take a lane of",    1, extract,    None, with::lane},

  {Op::Get,          "get",           "read",              1, get,        ReadsVar},
  {Op::Set,          "set",           "assign with",       2, set,        Ordered},
  {Op::Load,         "load",          "load with",         2, load,       Loads},
  {Op::Store,        "store",         "store with",        3, store,      Ordered},

  {Op::AtomicLoad,     "atomic_load",     atomically, 2, atomic, Ordered, with::order},
  {Op::AtomicStore,    "atomic_store",    atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicAdd,      "atomic_add",      atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicMin,      "atomic_min",      atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicMax,      "atomic_max",      atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicExchange, "atomic_exchange", atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicCompareExchange, "atomic_compare_exchange",
                                          atomically, 4, atomic, Ordered, with::order},

  {Op::Barrier,      "barrier",       "wait",              0, statement,  Ordered},
  {Op::Fence,        "fence",         "fence",             0, statement,  Ordered},

  {Op::Shuffle,      "shuffle",       "shuffle with",      2, shuffle,    Collective},
  {Op::ShuffleXor,   "shuffle_xor",   "shuffle with",      2, shuffle,    Collective},
  {Op::ShuffleUp,    "shuffle_up",    "shuffle with",      2, shuffle,    Collective},
  {Op::ShuffleDown,  "shuffle_down",  "shuffle with",      2, shuffle,    Collective},

  {Op::If,           "if",            "branch on",         1, branch,     Ordered, {}, 2},
  {Op::For,          "for",           "loop over",         3, counter,    Ordered, {}, 1},
  {Op::While,        "while",         "loop",              0, statement,  Ordered, {}, 2},
  {Op::Guard,        "guard",         "guard with",        2, guard,      None,    {}, 1},
  {Op::Yield,        "yield",         "yield",             1, statement},
});
// clang-format on

static_assert(table.back().op == Op::Yield && table.size() == std::size_t(Op::Yield) + 1 &&
                  std::ranges::is_sorted(table, {}, &OpInfo::op),
              "the table has one row for each Op, in the same order");

} // namespace

const OpInfo& info(Op op) { return table.at(static_cast<std::size_t>(op)); }

Type infer_type(const Function& function, const Instruction& instruction) {
  const OpInfo& row = info(instruction.op);
  const auto expect = [&](std::string_view what, std::size_t wanted, std::size_t given) {
    if (given != wanted) {
      fail(ErrorKind::InvalidKernel, instruction.location, "the {} count of {} is {}, not {}", what,
           row.name, wanted, given);
    }
  };
  expect("operand", row.operands, instruction.operands.size());
  expect("attribute", row.attributes.size(), instruction.attributes.size());
  expect("block", row.blocks, instruction.blocks.size());
  for (std::size_t i = 0; i < row.attributes.size(); ++i) {
    const Attribute& attribute = row.attributes[i];
    const std::int64_t value = instruction.attributes[i];
    if (!attribute.words.empty() && (value < 0 || value >= std::ssize(attribute.words))) {
      fail(ErrorKind::InvalidKernel, instruction.location, "{} is not a valid {} for {}", value,
           attribute.name, row.name);
    }
  }
  const Type type = row.rule(function, instruction);
  if (type.lanes < 1 || type.lanes > max_lanes) {
    fail(ErrorKind::InvalidKernel, instruction.location, "a vector has 1 to {} lanes, not {}",
         max_lanes, type.lanes);
  }
  return type;
}

Effect effect_of(const Function& function, ValueId id) {
  Effect effect = info(function[id].op).effect;
  for (const Block& block : function[id].blocks) {
    for (std::size_t i = 0; i < block.size() && effect != Ordered; ++i) {
      effect = std::max(effect, effect_of(function, block[i]));
    }
  }
  return effect;
}

} // namespace kiln::detail
