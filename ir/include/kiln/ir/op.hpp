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

namespace ir {

/// What an instruction does. The numbers behind the names are not stable.
// clang-format off
enum class Op : std::uint8_t {
  Parameter, Shared, Var, Constant,
  Len, BufferLen, Shape, Stride,
  UnitPos, CubePos, CubeCount, AbsolutePos,
  Add, Subtract, Multiply, Divide, Remainder, Negate, Abs, Min, Max,
  And, Or, Xor, Not, ShiftLeft, ShiftRight,
  Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual,
  Sqrt, Rsqrt, Exp, Log, Sin, Cos, Tanh, Erf, Pow, Floor, Ceil, IsNan,
  Select, Cast, Reinterpret, Splat, Extract,
  Get, Set, Load, Store,
  AtomicLoad, AtomicStore, AtomicAdd, AtomicMin, AtomicMax, AtomicExchange, AtomicCompareExchange,
  Barrier, Fence,
  Shuffle, ShuffleXor, ShuffleUp, ShuffleDown,
  If, For, While, Guard, Yield,
};
// clang-format on

/// Whether an instruction's result is a value, or names a place that holds values.
enum class Space : std::uint8_t {
  None,   ///< No result.
  Value,  ///< A scalar or vector held by each unit.
  Var,    ///< A variable of each unit.
  Shared, ///< An array in the shared memory of each cube.
  In,     ///< A tensor that the kernel only reads.
  Out,    ///< A tensor that it may write.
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
