// Conversions between dtypes.
#pragma once

#include <kiln/frontend/functions.hpp>

namespace kiln {
namespace detail {

KILN_API ir::Value expand_widen(std::initializer_list<Term> terms);

} // namespace detail

/// Converts a value. Float to integer truncates and saturates, and NaN gives 0. Integer to
/// integer wraps. Anything to float rounds once, to nearest even, and to fp8 saturates.
template <ExpressionOrTile T, Kind K>
auto cast(T&& x, DType<K> dtype, Location at = Location::current()) {
  return detail::elementwise<K>(detail::retyping(ir::Op::Cast, dtype), at, std::forward<T>(x));
}

/// Converts a value to a dtype whose kind C++ does not know.
template <ExpressionOrTile T>
auto cast(T&& x, StorageType dtype, Location at = Location::current()) {
  return cast(std::forward<T>(x), DType<Kind::Number>{dtype}, at);
}

/// Reads a value's bytes as another dtype, in as many lanes as they make: a u32 is an f16x2.
template <ExpressionOrTile T, Kind K>
auto reinterpret(T&& x, DType<K> dtype, Location at = Location::current()) {
  return detail::elementwise<K>(detail::retyping(ir::Op::Reinterpret, dtype), at,
                                std::forward<T>(x));
}

/// Reads a value's bytes as a dtype whose kind C++ does not know.
template <ExpressionOrTile T>
auto reinterpret(T&& x, StorageType dtype, Location at = Location::current()) {
  return reinterpret(std::forward<T>(x), DType<Kind::Number>{dtype}, at);
}

/// A narrow float as f32. Any other dtype stays as it is.
template <ExpressionOrTile T> auto widen(T&& x, Location at = Location::current()) {
  return detail::unary(detail::expand_widen, std::forward<T>(x), at);
}

} // namespace kiln
