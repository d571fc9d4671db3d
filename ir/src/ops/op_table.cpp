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

constexpr auto scope_words =
    std::to_array<std::string_view>({"cube", "cluster", "device", "system"});
constexpr auto cache_words =
    std::to_array<std::string_view>({"default", "streaming", "l2_only", "no_allocate", "keep"});
constexpr auto matrix_words = std::to_array<std::string_view>({"row_major", "column_major"});
constexpr auto swizzle_words = std::to_array<std::string_view>({"none", "32", "64", "128"});
constexpr auto until_words = std::to_array<std::string_view>({"written", "read"});
constexpr auto answer_words = std::to_array<std::string_view>({"no", "yes"});

namespace with {
constexpr std::array rank{Attribute{"rank"}};
constexpr std::array length{Attribute{"len"}};
constexpr std::array placement{length[0], Attribute{"offset", {}, unplaced}};
constexpr std::array bits{Attribute{"bits"}};
constexpr std::array dimension{Attribute{"axis"}};
constexpr std::array lane{Attribute{"lane"}};
constexpr std::array axis{Attribute{"axis", axis_words}};
constexpr std::array check{Attribute{"checked", answer_words, 0}};
constexpr std::array hint{Attribute{"cache", cache_words, 0}, check[0]};
constexpr std::array scope{Attribute{"scope", scope_words, std::int64_t(MemoryScope::Device)}};
constexpr std::array order{Attribute{"order", order_words, 0}, scope[0], check[0]};
constexpr std::array unroll{Attribute{"unroll", {}, 0}};
constexpr std::array body{Attribute{"needs", {}, 0}, Attribute{"portable", answer_words, 0},
                          Attribute{"specific", answer_words, 0}};
constexpr Attribute swizzle{"swizzle", swizzle_words, 0};
constexpr std::array matrices{Attribute{"order", matrix_words, 0}, check[0]};
constexpr std::array layout{Attribute{"rows"}, matrices[0], swizzle, Attribute{"stride", {}, 0},
                            check[0]};
constexpr std::array box{swizzle,
                         Attribute{"box0"},
                         Attribute{"box1", {}, 0},
                         Attribute{"box2", {}, 0},
                         Attribute{"box3", {}, 0},
                         Attribute{"box4", {}, 0}};
// clang-format off
constexpr std::array window{
    swizzle, Attribute{"pixels"}, Attribute{"channels"},
    Attribute{"filter0", {}, 1}, Attribute{"stride0", {}, 1}, Attribute{"dilation0", {}, 1},
    Attribute{"before0", {}, 0}, Attribute{"after0", {}, 0},
    Attribute{"filter1", {}, 1}, Attribute{"stride1", {}, 1}, Attribute{"dilation1", {}, 1},
    Attribute{"before1", {}, 0}, Attribute{"after1", {}, 0},
    Attribute{"filter2", {}, 1}, Attribute{"stride2", {}, 1}, Attribute{"dilation2", {}, 1},
    Attribute{"before2", {}, 0}, Attribute{"after2", {}, 0}};
// clang-format on
constexpr std::array pending{Attribute{"pending", {}, 0}};
constexpr std::array until{pending[0], Attribute{"until", until_words, 0}};
constexpr std::array arrivals{Attribute{"arrivals"}, check[0]};
constexpr std::array bytes{Attribute{"bytes", {}, 0}, check[0]};
constexpr std::array registers{Attribute{"registers"}};
constexpr std::array units{Attribute{"units"}};
constexpr std::array cubes{Attribute{"cubes"}};
} // namespace with

constexpr std::string_view atomically = "use an atomic on";
constexpr bool variadic = true;

using namespace rules;
using enum Effect;

// clang-format off
constexpr auto table = std::to_array<OpInfo>({
  // op                    name                   verb, operands, rule, effect, attributes, blocks
  {Op::Parameter,          "parameter",           "declare", 0, parameter, Ordered, with::rank},
  {Op::Shared,             "shared",              "declare", 0, shared, Ordered, with::placement},
  {Op::Local,              "local",               "declare", 0, local, Ordered, with::length},
  {Op::Var,                "var",                 "make a Var of", 1, var, Ordered},
  {Op::Remote,             "remote",              "reach a cube with", 2, remote},
  {Op::Tile,               "tile",
                           "make a tile of", 2, tile, MayFault, with::layout},
  {Op::TensorMap,          "tensor_map",          "map", 1, tensor_map, Ordered, with::box},
  {Op::Im2colMap,          "im2col_map",          "map", 1, tensor_map, Ordered, with::window},
  {Op::Constant,           "constant",            "make", 0, constant, None, with::bits},
  {Op::Len,                "len",                 "take the len of", 1, extent},
  {Op::BufferStart,        "buffer_start",        "take the start of", 1, extent},
  {Op::BufferLen,          "buffer_len",          "take the len of", 1, extent},
  {Op::Shape,              "shape",
                           "take the shape of", 1, extent, None, with::dimension},
  {Op::Stride,             "stride",
                           "take a stride of", 1, extent, None, with::dimension},
  {Op::UnitPos,            "unit_pos",            "read", 0, position, None, with::axis},
  {Op::CubePos,            "cube_pos",            "read", 0, position, None, with::axis},
  {Op::CubeCount,          "cube_count",          "read", 0, position, None, with::axis},
  {Op::AbsolutePos,        "absolute_pos",        "read", 0, position, None, with::axis},

  {Op::Add,                "add",                 "add", 2, numeric},
  {Op::Subtract,           "subtract",            "subtract", 2, numeric},
  {Op::Multiply,           "multiply",            "multiply", 2, numeric},
  {Op::Divide,             "divide",              "divide", 2, numeric, MayFault, with::check},
  {Op::Remainder,          "remainder",
                           "apply % to", 2, numeric, MayFault, with::check},
  {Op::Negate,             "negate",              "negate", 1, numeric},
  {Op::Abs,                "abs",                 {}, 1, numeric},
  {Op::Min,                "min",                 {}, 2, numeric},
  {Op::Max,                "max",                 {}, 2, numeric},
  {Op::WrappingAdd,        "wrapping_add",        {}, 2, fixed_width},
  {Op::WrappingSubtract,   "wrapping_subtract",   {}, 2, fixed_width},
  {Op::WrappingMultiply,   "wrapping_multiply",   {}, 2, fixed_width},
  {Op::SaturatingAdd,      "saturating_add",      {}, 2, fixed_width},
  {Op::SaturatingSubtract, "saturating_subtract", {}, 2, fixed_width},
  {Op::MultiplyHigh,       "multiply_high",       {}, 2, fixed_width},
  {Op::FastDivide,         "fast_divide",         {}, 3, fast_division},
  {Op::And,                "and",                 "apply & to", 2, bitwise},
  {Op::Or,                 "or",                  "apply | to", 2, bitwise},
  {Op::Xor,                "xor",                 "apply ^ to", 2, bitwise},
  {Op::Not,                "not",                 "invert", 1, bitwise},
  {Op::ShiftLeft,          "shift_left",          "apply << to", 2, integral},
  {Op::ShiftRight,         "shift_right",         "apply >> to", 2, integral},
  {Op::PopCount,           "popcount",            {}, 1, fixed_width},
  {Op::LeadingZeros,       "leading_zeros",       {}, 1, fixed_width},
  {Op::TrailingZeros,      "trailing_zeros",      {}, 1, fixed_width},
  {Op::ReverseBits,        "reverse_bits",        {}, 1, fixed_width},
  {Op::PermuteBytes,       "permute_bytes",       {}, 3, words},
  {Op::Equal,              "equal",               "compare", 2, comparison},
  {Op::NotEqual,           "not_equal",           "compare", 2, comparison},
  {Op::Less,               "less",                "compare", 2, comparison},
  {Op::LessEqual,          "less_equal",          "compare", 2, comparison},
  {Op::Greater,            "greater",             "compare", 2, comparison},
  {Op::GreaterEqual,       "greater_equal",       "compare", 2, comparison},

  {Op::Fma,                "fma",                 {}, 3, floating},
  {Op::Sqrt,               "sqrt",                {}, 1, floating},
  {Op::Floor,              "floor",               {}, 1, floating},
  {Op::Ceil,               "ceil",                {}, 1, floating},
  {Op::Trunc,              "trunc",               {}, 1, floating},
  {Op::Round,              "round",               {}, 1, floating},
  {Op::RoundEven,          "round_even",          {}, 1, floating},
  {Op::CopySign,           "copysign",            {}, 2, floating},
  {Op::IsNan,              "is_nan",              {}, 1, float_test},
  {Op::IsInf,              "is_inf",              {}, 1, float_test},
  {Op::Rsqrt,              "rsqrt",               {}, 1, floating},
  {Op::Exp,                "exp",                 {}, 1, floating},
  {Op::Exp2,               "exp2",                {}, 1, floating},
  {Op::Expm1,              "expm1",               {}, 1, floating},
  {Op::Log,                "log",                 {}, 1, floating},
  {Op::Log2,               "log2",                {}, 1, floating},
  {Op::Log1p,              "log1p",               {}, 1, floating},
  {Op::Pow,                "pow",                 {}, 2, floating},
  {Op::Hypot,              "hypot",               {}, 2, floating},
  {Op::Erf,                "erf",                 {}, 1, floating},
  {Op::Erfc,               "erfc",                {}, 1, floating},
  {Op::Sin,                "sin",                 {}, 1, floating},
  {Op::Cos,                "cos",                 {}, 1, floating},
  {Op::Tan,                "tan",                 {}, 1, floating},
  {Op::Asin,               "asin",                {}, 1, floating},
  {Op::Acos,               "acos",                {}, 1, floating},
  {Op::Atan,               "atan",                {}, 1, floating},
  {Op::Atan2,              "atan2",               {}, 2, floating},
  {Op::Sinh,               "sinh",                {}, 1, floating},
  {Op::Cosh,               "cosh",                {}, 1, floating},
  {Op::Tanh,               "tanh",                {}, 1, floating},
  {Op::Asinh,              "asinh",               {}, 1, floating},
  {Op::Acosh,              "acosh",               {}, 1, floating},
  {Op::Atanh,              "atanh",               {}, 1, floating},
  {Op::ApproxRecip,        "approx_recip",        {}, 1, floating},
  {Op::ApproxSqrt,         "approx_sqrt",         {}, 1, floating},
  {Op::ApproxRsqrt,        "approx_rsqrt",        {}, 1, floating},
  {Op::ApproxExp2,         "approx_exp2",         {}, 1, floating},
  {Op::ApproxLog2,         "approx_log2",         {}, 1, floating},
  {Op::ApproxSin,          "approx_sin",          {}, 1, floating},
  {Op::ApproxCos,          "approx_cos",          {}, 1, floating},
  {Op::ApproxTanh,         "approx_tanh",         {}, 1, floating},
  {Op::Select,             "select",              "select with", 3, selection},
  {Op::Cast,               "cast",                "cast", 1, conversion},
  {Op::Splat,              "splat",               "splat", 1, splat},

  {Op::Reinterpret,        "reinterpret",         "reinterpret", 1, same_bits},
  {Op::Extract,            "extract",             "take a lane of", 1, extract, None, with::lane},
  {Op::Join,               "join",                "join", 1, join, None, {}, 0, variadic},
  {Op::Dot,                "dot",                 {}, 3, dot},

  {Op::Get,                "get",                 "read", 1, get, ReadsVar},
  {Op::Set,                "set",                 "assign with", 2, set, Ordered},
  {Op::Bounded,            "bounded",
                           "subscript with", 3, bounded, MayFault, with::check},
  {Op::Load,               "load",                "load with", 2, load, Loads, with::hint},
  {Op::Store,              "store",               "store with", 3, store, Ordered, with::hint},
  {Op::AtomicLoad,         "atomic_load",         atomically, 2, atomic, Ordered, with::order},
  {Op::AtomicStore,        "atomic_store",        atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicAdd,          "atomic_add",          atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicMin,          "atomic_min",          atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicMax,          "atomic_max",          atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicAnd,          "atomic_and",          atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicOr,           "atomic_or",           atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicXor,          "atomic_xor",          atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicIncrement,    "atomic_increment",    atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicDecrement,    "atomic_decrement",    atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicExchange,     "atomic_exchange",     atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicCompareExchange,"atomic_compare_exchange",atomically, 4, atomic, Ordered, with::order},

  {Op::PlaneBarrier,       "plane_barrier",       "wait", 0, statement, Ordered},
  {Op::Barrier,            "barrier",             "wait", 0, statement, Ordered},
  {Op::ClusterBarrier,     "cluster_barrier",     "wait", 0, cluster_wide, Ordered},
  {Op::Fence,              "fence",               "fence", 0, fence, Ordered, with::scope},
  {Op::Shuffle,            "shuffle",             "shuffle with", 2, shuffle, Collective},
  {Op::ShuffleXor,         "shuffle_xor",         "shuffle with", 2, shuffle, Collective},
  {Op::ShuffleUp,          "shuffle_up",          "shuffle with", 2, shuffle, Collective},
  {Op::ShuffleDown,        "shuffle_down",        "shuffle with", 2, shuffle, Collective},
  {Op::Ballot,             "ballot",              "vote on", 1, ballot, Collective},
  {Op::Elect,              "elect",               "elect", 0, election, Collective},

  {Op::Mma,                "mma",                 {}, 3, mma, Collective},
  {Op::LoadMatrices,       "load_matrices",       {}, 2, matrices, Ordered, with::matrices},
  {Op::StoreMatrices,      "store_matrices",      {}, 3, matrices, Ordered, with::matrices},
  {Op::CopyAsync,          "copy_async",          {}, 5, copy_async, Ordered, with::check},
  {Op::CopyCommit,         "copy_commit",         {}, 0, copy_group, Ordered},
  {Op::CopyWait,           "copy_wait",           {}, 0, copy_group, Ordered, with::pending},
  {Op::MbarrierInit,       "mbarrier_init",       {}, 2, mbarrier, Ordered, with::arrivals},
  {Op::MbarrierArrive,     "mbarrier_arrive",     {}, 2, mbarrier, Ordered, with::bytes},
  {Op::MbarrierWait,       "mbarrier_wait",       {}, 3, mbarrier, Ordered, with::check},
  {Op::TmaLoad,            "tma_load",            {}, 6, tma, Ordered, with::hint, 0, variadic},
  {Op::TmaStore,           "tma_store",           {}, 4, tma, Ordered, with::hint, 0, variadic},
  {Op::TmaCommit,          "tma_commit",          {}, 0, tma_group, Ordered},
  {Op::TmaWait,            "tma_wait",            {}, 0, tma_group, Ordered, with::until},
  {Op::ProxyFence,         "proxy_fence",         {}, 0, tma_group, Ordered},
  {Op::Wgmma,              "wgmma",               {}, 4, wgmma, Ordered},
  {Op::WgmmaFence,         "wgmma_fence",         {}, 1, wgmma_group, Ordered, {}, 0, variadic},
  {Op::WgmmaCommit,        "wgmma_commit",        {}, 0, wgmma_group, Ordered},
  {Op::WgmmaWait,          "wgmma_wait",
                           {}, 1, wgmma_group, Ordered, with::pending, 0, variadic},
  {Op::RegisterBudget,     "register_budget",
                           {}, 0, register_budget, Ordered, with::registers},
  {Op::NamedBarrier,       "named_barrier",       {}, 1, named_barrier, Ordered, with::units},
  {Op::NamedArrive,        "named_arrive",        {}, 1, named_barrier, Ordered, with::units},
  {Op::AwaitPrevious,      "await_previous",      {}, 0, statement, Ordered},
  {Op::AllowNext,          "allow_next",          {}, 0, statement, Ordered},

  {Op::Residency,          "residency",           {}, 0, residency, Ordered, with::cubes},
  {Op::Print,              "print",               "print", 0, printing, Ordered, {}, 0, variadic},
  {Op::Assert,             "assert",              "assert", 1, assertion, Ordered},
  {Op::Ptx,                "ptx",
                           "give inline PTX", 0, ptx, Ordered, with::body, 1, variadic},
  {Op::PurePtx,            "pure_ptx",
                           "give inline PTX", 0, ptx, None, with::body, 1, variadic},

  {Op::If,                 "if",                  "branch on", 1, branch, Ordered, {}, 2},
  {Op::For,                "for",
                           "loop over", 3, counter, Ordered, with::unroll, 1},
  {Op::While,              "while",               "loop", 0, statement, Ordered, {}, 2},
  {Op::Guard,              "guard",               "guard with", 2, guard, None, {}, 1},
  {Op::Break,              "break",               "break", 0, statement, Ordered},
  {Op::Continue,           "continue",            "continue", 0, statement, Ordered},
  {Op::Return,             "return",              "return", 0, statement, Ordered},
  {Op::Yield,              "yield",               "yield", 1, statement},
});
// clang-format on

static_assert(table.back().op == Op::Yield && table.size() == std::size_t(Op::Yield) + 1 &&
                  std::ranges::is_sorted(table, {}, &OpInfo::op),
              "the table has one row for each Op, in the same order");

bool is_plainly_positive(const Function& function, ValueId id) {
  const Instruction& value = function[id];
  const Instruction& lane = value.op == Op::Splat ? function[value.operands[0]] : value;
  return lane.op == Op::CubeCount || (lane.op == Op::Constant && lane.attributes[0] > 0);
}

} // namespace

const OpInfo& info(Op op) { return table.at(static_cast<std::size_t>(op)); }

void add_optional_attributes(Instruction& instruction) {
  const std::span<const Attribute> wanted = info(instruction.op).attributes;
  for (std::size_t i = instruction.attributes.size(); i < wanted.size(); ++i) {
    const std::optional<std::int64_t> value = wanted[i].unless_given;
    if (!value) {
      return;
    }
    instruction.attributes.push_back(*value);
  }
}

Type infer_type(const Function& function, const Instruction& instruction) {
  const OpInfo& row = info(instruction.op);
  const auto expect = [&](std::string_view what, std::size_t wanted, std::size_t given) {
    if (given != wanted) {
      fail(ErrorKind::InvalidKernel, instruction.location, "the {} count of {} is {}, not {}", what,
           row.name, wanted, given);
    }
  };
  const std::size_t operands = instruction.operands.size();
  expect("operand", row.operands, row.is_variadic ? std::min(operands, row.operands) : operands);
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

bool may_divide_by_zero(const Function& function, const Instruction& instruction) {
  if (kind_of(instruction.type.dtype) != Kind::Int ||
      (instruction.op != Op::Divide && instruction.op != Op::Remainder)) {
    return false;
  }
  const auto is_positive = [&](ValueId id) { return is_plainly_positive(function, id); };
  const Instruction& divisor = function[instruction.operands[1]];
  return !is_positive(instruction.operands[1]) &&
         (divisor.op != Op::Max || std::ranges::none_of(divisor.operands, is_positive));
}

bool tests_divisor(const Function& function, const Instruction& instruction) {
  return may_divide_by_zero(function, instruction) &&
         (function.header.checked || instruction.attributes[0] != 0);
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
