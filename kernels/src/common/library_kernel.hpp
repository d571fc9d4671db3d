// What the launches of the library's own kernels share.
#pragma once

#include <kiln/frontend/kernel.hpp>
#include <kiln/frontend/language.hpp>
#include <kiln/runtime/layout.hpp>

namespace kiln::detail {

/// The key holds all that they depend on, which may be the fingerprint of any user's function.
inline KernelOptions library_options(std::vector<std::string> parameter_names) {
  // Tuning many shapes makes hundreds of variants. Far more suggest a captured value that changes.
  constexpr int far_more = 2048;
  return {.checked = false,
          .parameter_names = std::move(parameter_names),
          .warn_at_variants = far_more,
          .fixed = true,
          .bounded = true};
}

inline std::int64_t round_up(std::int64_t count, std::int64_t multiple) {
  return ceil_div(count, multiple) * multiple;
}

/// The least positive size that cuts a count into as few parts as a size of `most` does.
inline std::int64_t even_part(std::int64_t count, std::int64_t most) {
  return count < 1 ? 1 : ceil_div(count, ceil_div(count, most));
}

inline std::int64_t bytes_of(std::int64_t elements, StorageType dtype) {
  return elements * static_cast<std::int64_t>(size_of(dtype));
}

/// An argument of the kernel's index type.
inline Scalar as_index(std::int64_t value) { return {value, index_type}; }

/// A sum and a product of any dtype. Integers wrap, as the tensor cores' do.
inline Number add_wrapping(const Number& a, const Number& b) {
  return kind_of(a.dtype()) == Kind::Float ? a + b : Number(wrapping_add(a.as<Int>(), b.as<Int>()));
}
inline Number multiply_wrapping(const Number& a, const Number& b) {
  return kind_of(a.dtype()) == Kind::Float ? a * b
                                           : Number(wrapping_multiply(a.as<Int>(), b.as<Int>()));
}

} // namespace kiln::detail
