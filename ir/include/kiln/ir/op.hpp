// The operations of the IR and the types of its values. docs/ir.md gives each one's operands.
#pragma once

#include <kiln/ir/dtype.hpp>

#include <cstdint>
#include <string>

namespace kiln {

/// A direction in a grid or a cube. `All` numbers all three together, x fastest.
enum class Axis : std::uint8_t { X, Y, Z, All };

/// How an atomic operation orders the memory accesses around it, as in C++.
enum class MemoryOrder : std::uint8_t { Relaxed, Acquire, Release, AcquireRelease };

/// The units among which an atomic operation or a fence holds.
enum class MemoryScope : std::uint8_t { Cube, Cluster, Device, System };

/// How a tensor's load or store should treat the caches. It never changes a result.
enum class CacheHint : std::uint8_t {
  Default,
  Streaming,  ///< Used once, so the first to be evicted.
  L2Only,     ///< Goes past L1.
  NoAllocate, ///< Uses L1 if the line is there, but takes no room in it.
  Keep,       ///< Used again, so the last to be evicted from L1.
};

/// Which of a matrix's elements lie side by side: those of a row, or those of a column.
enum class MatrixOrder : std::uint8_t { RowMajor, ColumnMajor };

/// How a line of this many bytes in shared memory permutes its 16-byte pieces, so that the same
/// piece of eight lines falls in different banks. With `None`, a line is one piece.
enum class Swizzle : std::uint8_t { None, Bytes32, Bytes64, Bytes128 };

/// The bytes of such a line.
constexpr int line_bytes(Swizzle swizzle) { return 16 << static_cast<int>(swizzle); }

/// A swizzle moves pieces of this many bytes, and a row of `load_matrices` is one.
inline constexpr int swizzle_piece_bytes = 16;
/// A swizzle's pattern repeats after this many lines.
inline constexpr int swizzle_pattern_lines = 8;
/// The bytes along k of each row that one `wgmma` multiplies.
inline constexpr int wgmma_depth_bytes = 32;

namespace ir {

/// What an instruction does. The numbers behind the names are not stable.
// clang-format off
enum class Op : std::uint8_t {
  Parameter, Shared, Local, Var, Remote, Tile, TensorMap, Im2colMap, Constant,
  Len, BufferStart, BufferLen, Shape, Stride, ExtentMultiplier, ExtentShift,
  UnitPos, CubePos, CubeCount, AbsolutePos,

  Add, Subtract, Multiply, Divide, Remainder, Negate, Abs, Min, Max,
  WrappingAdd, WrappingSubtract, WrappingMultiply, SaturatingAdd, SaturatingSubtract,
  MultiplyHigh, FastDivide,
  And, Or, Xor, Not, ShiftLeft, ShiftRight,
  PopCount, LeadingZeros, TrailingZeros, ReverseBits, PermuteBytes,
  Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual,
  Fma, Sqrt, Floor, Ceil, Trunc, Round, RoundEven, CopySign, IsNan, IsInf,
  Rsqrt, Exp, Exp2, Expm1, Log, Log2, Log1p, Pow, Hypot, Erf, Erfc,
  Sin, Cos, Tan, Asin, Acos, Atan, Atan2, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
  ApproxRecip, ApproxSqrt, ApproxRsqrt, ApproxExp2, ApproxLog2, ApproxSin, ApproxCos, ApproxTanh,
  Select, Cast, Splat,

  Reinterpret, Extract, Join, Dot,
  Get, Set, Bounded, Load, Store, LoadVector, StoreVector,
  AtomicLoad, AtomicStore, AtomicAdd, AtomicMin, AtomicMax, AtomicAnd, AtomicOr, AtomicXor,
  AtomicIncrement, AtomicDecrement, AtomicExchange, AtomicCompareExchange,
  PlaneBarrier, Barrier, ClusterBarrier, Fence,
  Shuffle, ShuffleXor, ShuffleUp, ShuffleDown, Ballot, Elect,

  Mma, LoadMatrices, StoreMatrices, CopyAsync, CopyCommit, CopyWait,
  MbarrierInit, MbarrierArrive, MbarrierWait,
  TmaLoad, TmaStore, TmaAdd, BulkLoad, BulkStore, TmaCommit, TmaWait, ProxyFence,
  Wgmma, WgmmaFence, WgmmaCommit, WgmmaWait, RegisterBudget, NamedBarrier, NamedArrive,
  AwaitPrevious, AllowNext,

  Residency, Print, Assert, Ptx, PurePtx,
  If, For, While, Guard, Break, Continue, Return, Yield,
};
// clang-format on

/// Whether an instruction's result is a value, or names a place that holds values.
enum class Space : std::uint8_t {
  None,    ///< No result.
  Value,   ///< A scalar or vector held by each unit.
  Var,     ///< A variable of each unit.
  Local,   ///< An array of each unit.
  Shared,  ///< An array in the shared memory of each cube.
  Cluster, ///< A shared array of some cube of the cluster.
  In,      ///< A tensor that the kernel only reads.
  Out,     ///< A tensor that it may write.
  Tile,    ///< A matrix in a shared array, as a `wgmma` reads it.
  Map,     ///< A tensor as TMA sees it.
};

/// The type of an instruction's result.
struct Type {
  StorageType dtype = StorageType::Bool;
  int lanes = 1;
  Space space = Space::Value;

  /// What a load from this place gives.
  [[nodiscard]] constexpr Type element() const { return {.dtype = dtype, .lanes = lanes}; }
  friend bool operator==(const Type&, const Type&) = default;
};

/// "f32", "f16x8", "shared<f32x4>".
KILN_API std::string to_string(Type type);

} // namespace ir
} // namespace kiln
