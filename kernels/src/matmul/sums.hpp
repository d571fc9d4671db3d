// Arithmetic in the dtype in which products add up.
#pragma once

#include <kiln/frontend/language.hpp>

namespace kiln::detail::matmul {

inline bool is_byte(StorageType dtype) { return dtype == i8 || dtype == u8; }

/// `total` plus a term. Integers wrap, as the tensor cores' do.
inline Number accumulated(const Number& total, const Number& term) {
  return kind_of(total.dtype()) == Kind::Int ? Number(wrapping_add(total.as<Int>(), term.as<Int>()))
                                             : total + term;
}

/// `value` times a factor. Integers wrap.
inline Number scaled(const Number& value, const Number& factor) {
  return kind_of(value.dtype()) == Kind::Int
             ? Number(wrapping_multiply(value.as<Int>(), factor.as<Int>()))
             : value * factor;
}

} // namespace kiln::detail::matmul
