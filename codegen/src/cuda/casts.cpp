// Narrow floats convert through f32, and floats reach integers through PTX's saturating cvt.
#include "codegen/src/cuda/casts.hpp"

#include "ir/src/types/dtype_table.hpp"

#include <fmt/core.h>

namespace kiln::detail::cuda {
namespace {

constexpr int first_with_bf16 = 80;

/// Defines `to_<to>(<from> x)`, and calls it.
std::string call_converter(Prelude& prelude, const std::string& value, StorageType from,
                           StorageType to, std::string_view body) {
  const std::string from_name = prelude.type(from);
  prelude.define(fmt::format("__device__ inline {0} to_{0}({1} x) {{\n  {2}\n}}", prelude.type(to),
                             from_name, body));
  return fmt::format("to_{}({})", name_of(to), value);
}

std::string widen(Prelude& prelude, const std::string& value, StorageType from) {
  return call_converter(
      prelude, value, from, f32,
      from == f16 ? R"(f32 y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits)); return y;)"
                  : "return __uint_as_float(unsigned(x.bits) << 16);");
}

std::string narrow(Prelude& prelude, const Target& target, const std::string& value,
                   StorageType to) {
  if (to == bf16 && target.architecture < first_with_bf16) {
    return call_converter(prelude, value, f32, to,
                          "const unsigned b = __float_as_uint(x);\n"
                          "  return {u16(x != x ? 0x7fff : (b + 0x7fff + (b >> 16 & 1)) >> 16)};");
  }
  return call_converter(
      prelude, value, f32, to,
      fmt::format(R"({0} y; asm("cvt.rn.{0}.f32 %0, %1;" : "=h"(y.bits) : "f"(x)); return y;)",
                  name_of(to)));
}

/// An f32 that rounds to a narrow float as the value itself would. Rounding to nearest twice can
/// be wrong, so of the two neighbours this takes the odd one, which is never a tie.
std::string round_to_odd(Prelude& prelude, const std::string& value, StorageType from) {
  prelude.type(f32);
  prelude.define(fmt::format(R"(__device__ inline f32 round_to_odd({0} x) {{
  f32 down; asm("cvt.rm.f32.{1} %0, %1;" : "=f"(down) : "{2}"(x));
  f32 up; asm("cvt.rp.f32.{1} %0, %1;" : "=f"(up) : "{2}"(x));
  return __float_as_uint(down) & 1 ? down : up;
}})",
                             prelude.type(from), ptx_type(from), register_constraint(from)));
  return fmt::format("round_to_odd({})", value);
}

std::string truncate(Prelude& prelude, const std::string& value, StorageType from, StorageType to) {
  if (size_of(to) < 4) {
    const int values = 1 << (8 * size_of(to));
    const int lowest = has_sign(to) ? -values / 2 : 0;
    return fmt::format("min(max({}, {}), {})", truncate(prelude, value, from, i32), lowest,
                       lowest + values - 1);
  }
  return call_converter(
      prelude, value, from, to,
      fmt::format(
          R"({} y; asm("cvt.rzi.{}.{} %0, %1;" : "={}"(y) : "{}"(x)); return x == x ? y : 0;)",
          name_of(to), ptx_type(to), ptx_type(from), register_constraint(to),
          register_constraint(from)));
}

} // namespace

std::string spell_cast(Prelude& prelude, const Target& target, const std::string& value,
                       StorageType from, StorageType to) {
  if (from == to) {
    return value;
  }
  if (is_narrow_float(from)) {
    return spell_cast(prelude, target, widen(prelude, value, from), f32, to);
  }
  if (is_narrow_float(to)) {
    const bool fits_f32 = from == f32 || size_of(from) < 4;
    return narrow(prelude, target,
                  fits_f32 ? spell_cast(prelude, target, value, from, f32)
                           : round_to_odd(prelude, value, from),
                  to);
  }
  if (kind_of(from) == Kind::Float && kind_of(to) == Kind::Int) {
    return truncate(prelude, value, from, to);
  }
  return fmt::format("{}({})", prelude.type(to), value);
}

std::string spell_reinterpret(Prelude& prelude, const std::string& value, StorageType from,
                              StorageType to) {
  prelude.define("template <class To, class From> __device__ inline To bit_cast(From x) {\n"
                 "  To y; memcpy(&y, &x, sizeof y); return y;\n"
                 "}");
  const std::string from_name = prelude.type(from);
  return fmt::format("bit_cast<{}, {}>({})", prelude.type(to), from_name, value);
}

} // namespace kiln::detail::cuda
