// The rows of the op table, for code that reads them at compile time. Other code calls `info`.
#pragma once

#include "ir/src/ops/op_table.hpp"
#include "ir/src/ops/type_rules.hpp"

#include <algorithm>
#include <array>

namespace kiln::detail {
namespace op_rows {

inline constexpr auto axis_words = std::to_array<std::string_view>({"x", "y", "z", "all"});
inline constexpr auto order_words =
    std::to_array<std::string_view>({"relaxed", "acquire", "release", "acq_rel"});

inline constexpr auto scope_words =
    std::to_array<std::string_view>({"cube", "cluster", "device", "system"});
inline constexpr auto cache_words =
    std::to_array<std::string_view>({"default", "streaming", "l2_only", "no_allocate", "keep"});
inline constexpr auto matrix_words = std::to_array<std::string_view>({"row_major", "column_major"});
inline constexpr auto swizzle_words = std::to_array<std::string_view>({"none", "32", "64", "128"});
inline constexpr auto until_words = std::to_array<std::string_view>({"written", "read"});
inline constexpr auto answer_words = std::to_array<std::string_view>({"no", "yes"});

namespace with {
inline constexpr std::array rank{Attribute{"rank"}};
inline constexpr std::array length{Attribute{"len"}};
inline constexpr std::array placement{length[0], Attribute{"offset", {}, unplaced}};
inline constexpr std::array bits{Attribute{"bits"}};
inline constexpr std::array dimension{Attribute{"axis"}};
inline constexpr std::array lane{Attribute{"lane"}};
inline constexpr std::array axis{Attribute{"axis", axis_words}};
inline constexpr std::array roughness{Attribute{"approx", answer_words, 0}};
inline constexpr std::array check{Attribute{"checked", answer_words, 0}};
inline constexpr std::array hint{Attribute{"cache", cache_words, 0}, check[0]};
inline constexpr std::array run{hint[0], length[0], check[0]};
inline constexpr std::array alignment{hint[0], Attribute{"aligned", answer_words, 0}, check[0]};
inline constexpr std::array scope{
    Attribute{"scope", scope_words, std::int64_t(MemoryScope::Device)}};
inline constexpr std::array order{Attribute{"order", order_words, 0}, scope[0], check[0]};
inline constexpr std::array unroll{Attribute{"unroll", {}, 0}};
inline constexpr std::array body{Attribute{"needs", {}, 0}, Attribute{"portable", answer_words, 0},
                                 Attribute{"specific", answer_words, 0}};
inline constexpr Attribute swizzle{"swizzle", swizzle_words, 0};
inline constexpr std::array matrices{Attribute{"order", matrix_words, 0}, check[0]};
inline constexpr std::array layout{Attribute{"rows"}, matrices[0], swizzle,
                                   Attribute{"stride", {}, 0}, check[0]};
inline constexpr std::array box{swizzle,
                                Attribute{"box0"},
                                Attribute{"box1", {}, 0},
                                Attribute{"box2", {}, 0},
                                Attribute{"box3", {}, 0},
                                Attribute{"box4", {}, 0},
                                Attribute{"remainder", answer_words, 0}};
// clang-format off
inline constexpr std::array window{
    swizzle, Attribute{"pixels"}, Attribute{"channels"},
    Attribute{"filter0", {}, 1}, Attribute{"stride0", {}, 1}, Attribute{"dilation0", {}, 1},
    Attribute{"before0", {}, 0}, Attribute{"after0", {}, 0},
    Attribute{"filter1", {}, 1}, Attribute{"stride1", {}, 1}, Attribute{"dilation1", {}, 1},
    Attribute{"before1", {}, 0}, Attribute{"after1", {}, 0},
    Attribute{"filter2", {}, 1}, Attribute{"stride2", {}, 1}, Attribute{"dilation2", {}, 1},
    Attribute{"before2", {}, 0}, Attribute{"after2", {}, 0}};
// clang-format on
inline constexpr std::array pending{Attribute{"pending", {}, 0}};
inline constexpr std::array until{pending[0], Attribute{"until", until_words, 0}};
inline constexpr std::array arrivals{Attribute{"arrivals"}, check[0]};
inline constexpr std::array bytes{Attribute{"bytes", {}, 0}, check[0]};
inline constexpr std::array registers{Attribute{"registers"}};
inline constexpr std::array units{Attribute{"units"}};
inline constexpr std::array cubes{Attribute{"cubes"}};
} // namespace with

inline constexpr std::string_view atomically = "use an atomic on";
inline constexpr bool variadic = true;

using namespace rules;
using enum Effect;

// clang-format off
inline constexpr auto table = std::to_array<OpInfo>({
  // op, name, classes, verb, operands, rule, effect, attributes, blocks
  {Op::Parameter, "parameter", {}, "declare", 0, parameter, Ordered, with::rank},
  {Op::Shared, "shared", {}, "declare", 0, shared, Ordered, with::placement},
  {Op::Local, "local", {}, "declare", 0, local, Ordered, with::length},
  {Op::Var, "var", {}, "make a Var of", 1, var, Ordered},
  {Op::Remote, "remote", is::gpu_only, "reach a cube with", 2, remote},
  {Op::Tile, "tile", is::gpu_only | is::checkable,
   "make a tile of", 2, tile, MayFault, with::layout},
  {Op::TensorMap, "tensor_map", is::gpu_only, "map", 1, tensor_map, Ordered, with::box},
  {Op::Im2colMap, "im2col_map", is::gpu_only, "map", 1, tensor_map, Ordered, with::window},
  {Op::Constant, "constant", {}, "make", 0, constant, None, with::bits},
  {Op::Len, "len", is::tensor_fact, "take the len of", 1, extent},
  {Op::BufferStart, "buffer_start", is::tensor_fact, "take the start of", 1, extent},
  {Op::BufferLen, "buffer_len", is::tensor_fact, "take the len of", 1, extent},
  {Op::Shape, "shape", is::tensor_fact, "take the shape of", 1, extent, None, with::dimension},
  {Op::Stride, "stride", is::tensor_fact, "take a stride of", 1, extent, None, with::dimension},
  {Op::ExtentMultiplier, "extent_multiplier", is::tensor_fact,
   "divide by an extent of", 1, extent, None, with::dimension},
  {Op::ExtentShift, "extent_shift", is::tensor_fact,
   "divide by an extent of", 1, extent, None, with::dimension},
  {Op::UnitPos, "unit_pos", is::position, "read", 0, position, None, with::axis},
  {Op::CubePos, "cube_pos", is::position, "read", 0, position, None, with::axis},
  {Op::CubeCount, "cube_count", is::position, "read", 0, position, None, with::axis},
  {Op::AbsolutePos, "absolute_pos", is::position, "read", 0, position, None, with::axis},

  {Op::Add, "add", is::elementwise, "add", 2, numeric},
  {Op::Subtract, "subtract", is::elementwise, "subtract", 2, numeric},
  {Op::Multiply, "multiply", is::elementwise, "multiply", 2, numeric},
  {Op::Divide, "divide", is::elementwise, "divide", 2, numeric, MayFault, with::check},
  {Op::Remainder, "remainder", is::elementwise, "apply % to", 2, numeric, MayFault, with::check},
  {Op::Negate, "negate", is::elementwise, "negate", 1, numeric},
  {Op::Abs, "abs", is::elementwise, {}, 1, numeric},
  {Op::Min, "min", is::elementwise, {}, 2, numeric},
  {Op::Max, "max", is::elementwise, {}, 2, numeric},
  {Op::WrappingAdd, "wrapping_add", is::elementwise, {}, 2, fixed_width},
  {Op::WrappingSubtract, "wrapping_subtract", is::elementwise, {}, 2, fixed_width},
  {Op::WrappingMultiply, "wrapping_multiply", is::elementwise, {}, 2, fixed_width},
  {Op::SaturatingAdd, "saturating_add", is::elementwise, {}, 2, fixed_width},
  {Op::SaturatingSubtract, "saturating_subtract", is::elementwise, {}, 2, fixed_width},
  {Op::MultiplyHigh, "multiply_high", is::elementwise, {}, 2, fixed_width},
  {Op::FastDivide, "fast_divide", is::elementwise, {}, 3, fast_division},
  {Op::And, "and", is::elementwise, "apply & to", 2, bitwise},
  {Op::Or, "or", is::elementwise, "apply | to", 2, bitwise},
  {Op::Xor, "xor", is::elementwise, "apply ^ to", 2, bitwise},
  {Op::Not, "not", is::elementwise, "invert", 1, bitwise},
  {Op::ShiftLeft, "shift_left", is::elementwise, "apply << to", 2, integral},
  {Op::ShiftRight, "shift_right", is::elementwise, "apply >> to", 2, integral},
  {Op::PopCount, "popcount", is::elementwise, {}, 1, fixed_width},
  {Op::LeadingZeros, "leading_zeros", is::elementwise, {}, 1, fixed_width},
  {Op::TrailingZeros, "trailing_zeros", is::elementwise, {}, 1, fixed_width},
  {Op::ReverseBits, "reverse_bits", is::elementwise, {}, 1, fixed_width},
  {Op::PermuteBytes, "permute_bytes", is::elementwise, {}, 3, words},
  {Op::Equal, "equal", is::elementwise, "compare", 2, comparison},
  {Op::NotEqual, "not_equal", is::elementwise, "compare", 2, comparison},
  {Op::Less, "less", is::elementwise, "compare", 2, comparison},
  {Op::LessEqual, "less_equal", is::elementwise, "compare", 2, comparison},
  {Op::Greater, "greater", is::elementwise, "compare", 2, comparison},
  {Op::GreaterEqual, "greater_equal", is::elementwise, "compare", 2, comparison},

  {Op::Fma, "fma", is::elementwise, {}, 3, floating},
  {Op::Sqrt, "sqrt", is::elementwise, {}, 1, floating},
  {Op::Floor, "floor", is::elementwise, {}, 1, floating},
  {Op::Ceil, "ceil", is::elementwise, {}, 1, floating},
  {Op::Trunc, "trunc", is::elementwise, {}, 1, floating},
  {Op::Round, "round", is::elementwise, {}, 1, floating},
  {Op::RoundEven, "round_even", is::elementwise, {}, 1, floating},
  {Op::CopySign, "copysign", is::elementwise, {}, 2, floating},
  {Op::IsNan, "is_nan", is::elementwise, {}, 1, float_test},
  {Op::IsInf, "is_inf", is::elementwise, {}, 1, float_test},
  {Op::Rsqrt, "rsqrt", is::inexact, {}, 1, floating},
  {Op::Exp, "exp", is::inexact, {}, 1, floating},
  {Op::Exp2, "exp2", is::inexact, {}, 1, floating},
  {Op::Expm1, "expm1", is::inexact, {}, 1, floating},
  {Op::Log, "log", is::inexact, {}, 1, floating},
  {Op::Log2, "log2", is::inexact, {}, 1, floating},
  {Op::Log1p, "log1p", is::inexact, {}, 1, floating},
  {Op::Pow, "pow", is::inexact, {}, 2, floating},
  {Op::Hypot, "hypot", is::inexact, {}, 2, floating},
  {Op::Erf, "erf", is::inexact, {}, 1, floating},
  {Op::Erfc, "erfc", is::inexact, {}, 1, floating},
  {Op::Sin, "sin", is::inexact, {}, 1, floating},
  {Op::Cos, "cos", is::inexact, {}, 1, floating},
  {Op::Tan, "tan", is::inexact, {}, 1, floating},
  {Op::Asin, "asin", is::inexact, {}, 1, floating},
  {Op::Acos, "acos", is::inexact, {}, 1, floating},
  {Op::Atan, "atan", is::inexact, {}, 1, floating},
  {Op::Atan2, "atan2", is::inexact, {}, 2, floating},
  {Op::Sinh, "sinh", is::inexact, {}, 1, floating},
  {Op::Cosh, "cosh", is::inexact, {}, 1, floating},
  {Op::Tanh, "tanh", is::inexact, {}, 1, floating},
  {Op::Asinh, "asinh", is::inexact, {}, 1, floating},
  {Op::Acosh, "acosh", is::inexact, {}, 1, floating},
  {Op::Atanh, "atanh", is::inexact, {}, 1, floating},
  {Op::ApproxRecip, "approx_recip", is::inexact, {}, 1, floating},
  {Op::ApproxSqrt, "approx_sqrt", is::inexact, {}, 1, floating},
  {Op::ApproxRsqrt, "approx_rsqrt", is::inexact, {}, 1, floating},
  {Op::ApproxExp2, "approx_exp2", is::inexact, {}, 1, floating},
  {Op::ApproxLog2, "approx_log2", is::inexact, {}, 1, floating},
  {Op::ApproxSin, "approx_sin", is::inexact, {}, 1, floating},
  {Op::ApproxCos, "approx_cos", is::inexact, {}, 1, floating},
  {Op::ApproxTanh, "approx_tanh", is::inexact, {}, 1, floating},
  {Op::Select, "select", is::elementwise, "select with", 3, selection},
  {Op::Cast, "cast", is::elementwise, "cast", 1, conversion},
  {Op::Splat, "splat", is::elementwise, "splat", 1, splat},

  {Op::Reinterpret, "reinterpret", is::across_lanes, "reinterpret", 1, same_bits},
  {Op::Extract, "extract", is::across_lanes, "take a lane of", 1, extract, None, with::lane},
  {Op::Join, "join", is::across_lanes, "join", 1, join, None, {}, 0, variadic},
  {Op::Dot, "dot", is::across_lanes, {}, 3, dot, None, with::roughness},

  {Op::Get, "get", {}, "read", 1, get, ReadsVar},
  {Op::Set, "set", {}, "assign with", 2, set, Ordered},
  {Op::Bounded, "bounded", is::checkable, "subscript with", 3, bounded, MayFault, with::check},
  {Op::Load, "load", is::checkable, "load with", 2, load, Loads, with::hint},
  {Op::Store, "store", is::checkable, "store with", 3, store, Ordered, with::hint},
  {Op::LoadVector, "load_vector", is::checkable,
   "load a vector with", 2, vector_access, Loads, with::alignment},
  {Op::StoreVector, "store_vector", is::checkable,
   "store a vector with", 3, vector_access, Ordered, with::alignment},
  {Op::AtomicLoad, "atomic_load", is::atomic, atomically, 2, atomic, Ordered, with::order},
  {Op::AtomicStore, "atomic_store", is::atomic, atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicAdd, "atomic_add", is::atomic, atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicMin, "atomic_min", is::atomic, atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicMax, "atomic_max", is::atomic, atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicAnd, "atomic_and", is::atomic, atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicOr, "atomic_or", is::atomic, atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicXor, "atomic_xor", is::atomic, atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicIncrement, "atomic_increment", is::atomic,
   atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicDecrement, "atomic_decrement", is::atomic,
   atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicExchange, "atomic_exchange", is::atomic, atomically, 3, atomic, Ordered, with::order},
  {Op::AtomicCompareExchange, "atomic_compare_exchange", is::atomic,
   atomically, 4, atomic, Ordered, with::order},

  {Op::PlaneBarrier, "plane_barrier", is::barrier, "wait", 0, statement, Ordered},
  {Op::Barrier, "barrier", is::barrier, "wait", 0, statement, Ordered},
  {Op::ClusterBarrier, "cluster_barrier", is::barrier | is::gpu_only,
   "wait", 0, cluster_wide, Ordered},
  {Op::Fence, "fence", {}, "fence", 0, fence, Ordered, with::scope},
  {Op::Shuffle, "shuffle", is::shuffle, "shuffle with", 2, shuffle, Collective},
  {Op::ShuffleXor, "shuffle_xor", is::shuffle, "shuffle with", 2, shuffle, Collective},
  {Op::ShuffleUp, "shuffle_up", is::shuffle, "shuffle with", 2, shuffle, Collective},
  {Op::ShuffleDown, "shuffle_down", is::shuffle, "shuffle with", 2, shuffle, Collective},
  {Op::Ballot, "ballot", {}, "vote on", 1, ballot, Collective},
  {Op::Elect, "elect", {}, "elect", 0, election, Collective},

  {Op::Mma, "mma", is::gpu_pipelining, {}, 3, mma, Collective},
  {Op::LoadMatrices, "load_matrices", is::gpu_pipelining | is::checkable,
   {}, 2, matrices, Ordered, with::matrices},
  {Op::StoreMatrices, "store_matrices", is::gpu_pipelining | is::checkable,
   {}, 3, matrices, Ordered, with::matrices},
  {Op::CopyAsync, "copy_async", is::gpu_pipelining | is::checkable,
   {}, 5, copy_async, Ordered, with::hint},
  {Op::CopyCommit, "copy_commit", is::gpu_pipelining, {}, 0, copy_group, Ordered},
  {Op::CopyWait, "copy_wait", is::gpu_pipelining, {}, 0, copy_group, Ordered, with::pending},
  {Op::MbarrierInit, "mbarrier_init", is::mbarrier, {}, 2, mbarrier, Ordered, with::arrivals},
  {Op::MbarrierArrive, "mbarrier_arrive", is::mbarrier, {}, 2, mbarrier, Ordered, with::bytes,
   0, variadic},
  {Op::MbarrierWait, "mbarrier_wait", is::mbarrier, {}, 3, mbarrier, Ordered, with::check},
  {Op::TmaLoad, "tma_load", is::box_copy, {}, 6, tma, Ordered, with::hint, 0, variadic},
  {Op::TmaStore, "tma_store", is::box_copy, {}, 4, tma, Ordered, with::hint, 0, variadic},
  {Op::TmaAdd, "tma_add", is::box_copy, {}, 4, tma, Ordered, with::hint, 0, variadic},
  {Op::BulkLoad, "bulk_load", is::tma_copy, {}, 6, bulk_copy, Ordered, with::run},
  {Op::BulkStore, "bulk_store", is::tma_copy, {}, 4, bulk_copy, Ordered, with::run},
  {Op::TmaCommit, "tma_commit", is::gpu_pipelining, {}, 0, tma_group, Ordered},
  {Op::TmaWait, "tma_wait", is::gpu_pipelining, {}, 0, tma_group, Ordered, with::until},
  {Op::ProxyFence, "proxy_fence", is::gpu_pipelining, {}, 0, tma_group, Ordered},
  {Op::Wgmma, "wgmma", is::warpgroup_wide, {}, 4, wgmma, Ordered},
  {Op::WgmmaFence, "wgmma_fence", is::warpgroup_wide, {}, 1, wgmma_group, Ordered, {}, 0, variadic},
  {Op::WgmmaCommit, "wgmma_commit", is::warpgroup_wide, {}, 0, wgmma_group, Ordered},
  {Op::WgmmaWait, "wgmma_wait", is::warpgroup_wide,
   {}, 1, wgmma_group, Ordered, with::pending, 0, variadic},
  {Op::RegisterBudget, "register_budget", is::warpgroup_wide,
   {}, 0, register_budget, Ordered, with::registers},
  {Op::NamedBarrier, "named_barrier", is::pipelining, {}, 1, named_barrier, Ordered, with::units},
  {Op::NamedArrive, "named_arrive", is::pipelining, {}, 1, named_barrier, Ordered, with::units},
  {Op::AwaitPrevious, "await_previous", is::pipelining, {}, 0, statement, Ordered},
  {Op::AllowNext, "allow_next", is::pipelining, {}, 0, statement, Ordered},

  {Op::Residency, "residency", {}, {}, 0, residency, Ordered, with::cubes},
  {Op::Print, "print", {}, "print", 0, printing, Ordered, {}, 0, variadic},
  {Op::Assert, "assert", {}, "assert", 1, assertion, Ordered},
  {Op::Ptx, "ptx", {}, "give inline PTX", 0, ptx, Ordered, with::body, 1, variadic},
  {Op::PurePtx, "pure_ptx", {}, "give inline PTX", 0, ptx, None, with::body, 1, variadic},

  {Op::If, "if", {}, "branch on", 1, branch, Ordered, {}, 2},
  {Op::For, "for", {}, "loop over", 3, counter, Ordered, with::unroll, 1},
  {Op::While, "while", {}, "loop", 0, statement, Ordered, {}, 2},
  {Op::Guard, "guard", {}, "guard with", 2, guard, None, {}, 1},
  {Op::Break, "break", is::jump, "break", 0, statement, Ordered},
  {Op::Continue, "continue", is::jump, "continue", 0, statement, Ordered},
  {Op::Return, "return", is::jump, "return", 0, statement, Ordered},
  {Op::Yield, "yield", {}, "yield", 1, statement},
});
// clang-format on

static_assert(table.back().op == Op::Yield && table.size() == std::size_t(Op::Yield) + 1 &&
                  std::ranges::is_sorted(table, {}, &OpInfo::op),
              "the table has one row for each Op, in the same order");

} // namespace op_rows

/// What `choose` gives for each op, worked out at compile time. A back end dispatches through one.
/// If `choose` calls `unhandled` for some op, the back end does not compile.
template <class Choice> class OpDispatch {
public:
  consteval explicit OpDispatch(Choice (*choose)(const OpInfo&)) {
    std::ranges::transform(op_rows::table, choices_.begin(), choose);
  }

  constexpr Choice operator[](Op op) const { return choices_[static_cast<std::size_t>(op)]; }

private:
  std::array<Choice, op_rows::table.size()> choices_{};
};

} // namespace kiln::detail
