// Narrow floats convert through f32, and floats reach integers through PTX's saturating cvt.
#include "codegen/src/cuda/casts.hpp"

#include "codegen/src/cuda/assembly.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <fmt/core.h>

namespace kiln::detail::cuda {
namespace {

constexpr const char* e4m3_in_software = R"(const unsigned magnitude = x.bits & 0x7f;
  const f32 scaled = __uint_as_float(unsigned(x.bits & 0x80) << 24 | magnitude << 20);
  return magnitude == 0x7f ? __uint_as_float(0x7fffffff) : scaled * 0x1p120f;)";

constexpr const char* bf16_in_software = R"(const unsigned b = __float_as_uint(x);
  return {u16(x != x ? 0x7fff : (b + 0x7fff + (b >> 16 & 1)) >> 16)};)";

/// Defines `to_<to>(<from> x)`, and calls it.
std::string call_converter(Prelude& prelude, const std::string& value, StorageType from,
                           StorageType to, std::string_view body) {
  const std::string& from_name = prelude.type(from);
  prelude.define(fmt::format("__device__ inline {0} to_{0}({1} x) {{\n  {2}\n}}", prelude.type(to),
                             from_name, body));
  return fmt::format("to_{}({})", name_of(to), value);
}

std::string widen_f16(Prelude& prelude, const std::string& value) {
  return call_instruction(prelude, "to_f32", "cvt.f32.f16", f32, {{f16, value}});
}

std::string widen_fp8(Prelude& prelude, const std::string& value, StorageType from) {
  if (from == e4m3 && !prelude.header().target.has(Feature::Fp8Instructions)) {
    return call_converter(prelude, value, from, f32, e4m3_in_software);
  }
  // An e5m2 is the top byte of an f16.
  const std::string bits = from == e5m2 ? "x.bits << 8" : spell_widen_pair(prelude, "x.bits", from);
  return call_converter(prelude, value, from, f32,
                        fmt::format("return {};", widen_f16(prelude, "f16{u16(" + bits + ")}")));
}

std::string widen(Prelude& prelude, const std::string& value, StorageType from) {
  if (from == bf16) {
    return call_converter(prelude, value, from, f32,
                          "return __uint_as_float(unsigned(x.bits) << 16);");
  }
  return from == f16 ? widen_f16(prelude, value) : widen_fp8(prelude, value, from);
}

std::string fp8_in_software(StorageType to) {
  const int mantissa = info(to).mantissa_bits;
  const int bias = (1 << (6 - mantissa)) - 1;
  const int dropped = info(f32).mantissa_bits - mantissa;
  return fmt::format(R"(const f32 a = fminf(fabsf(x), {0});
  const unsigned b = __float_as_uint(a), sign = __float_as_uint(x) >> 31 << 7;
  const unsigned normal = ((b + {1:#x} + (b >> {2} & 1)) >> {2}) - {3};
  return {{u8(x != x ? 0x7f : sign | (a < 0x1p{4}f ? __float2uint_rn(a * 0x1p{5}f) : normal))}};)",
                     to == e4m3 ? "448.0f" : "57344.0f", (1 << (dropped - 1)) - 1, dropped,
                     (127 - bias) << mantissa, 1 - bias, bias - 1 + mantissa);
}

std::string narrow(Prelude& prelude, const std::string& value, StorageType to) {
  if (is_fp8(to)) {
    return call_converter(
        prelude, value, f32, to,
        narrows_in_pairs(prelude, to)
            ? fmt::format("return {{u8({})}};", spell_narrow_pair(prelude, "x", "0", to))
            : fp8_in_software(to));
  }
  if (to == bf16 && !prelude.header().target.has(Feature::Bf16Instructions)) {
    return call_converter(prelude, value, f32, to, bf16_in_software);
  }
  return call_instruction(prelude, fmt::format("to_{}", name_of(to)),
                          fmt::format("cvt.rn.{}.f32", name_of(to)), to, {{f32, value}});
}

std::string round_to_odd(Prelude& prelude, const std::string& value, StorageType from) {
  const auto round = [&](std::string_view name, std::string_view mode) {
    return call_instruction(prelude, name, fmt::format("cvt.{}.f32.{}", mode, ptx_type(from)), f32,
                            {{from, value}});
  };
  const std::string down = round("round_down", "rm");
  return spell_round_to_odd(prelude, down, round("round_up", "rp"));
}

std::string truncate(Prelude& prelude, const std::string& value, StorageType from, StorageType to) {
  if (size_of(to) < 4) {
    const int values = 1 << (8 * size_of(to));
    const int lowest = has_sign(to) ? -values / 2 : 0;
    return fmt::format("{}(min(max({}, {}), {}))", prelude.type(to),
                       truncate(prelude, value, from, i32), lowest, lowest + values - 1);
  }
  const std::string convert =
      spell_assembly({.text = fmt::format("cvt.rzi.{}.{} %0, %1;", ptx_type(to), ptx_type(from)),
                      .outputs = {{to, "y"}},
                      .inputs = {{from, "x"}}});
  return call_converter(prelude, value, from, to,
                        fmt::format("{} y; {} return x == x ? y : 0;", name_of(to), convert));
}

} // namespace

std::string spell_cast(Prelude& prelude, const std::string& value, StorageType from,
                       StorageType to) {
  if (from == to) {
    return value;
  }
  if (is_narrow_float(from)) {
    return spell_cast(prelude, widen(prelude, value, from), f32, to);
  }
  if (is_narrow_float(to)) {
    const bool fits_f32 = from == f32 || size_of(from) < 4;
    return narrow(
        prelude,
        fits_f32 ? spell_cast(prelude, value, from, f32) : round_to_odd(prelude, value, from), to);
  }
  if (kind_of(from) == Kind::Float && kind_of(to) == Kind::Int) {
    return truncate(prelude, value, from, to);
  }
  const bool extends_byte = from == i8 && size_of(to) > 1;
  const bool cuts_to_half = size_of(from) > 2 && size_of(to) == 2;
  const bool hides = kind_of(to) == Kind::Int && (extends_byte || cuts_to_half);
  return fmt::format("{}({})", prelude.type(to), hides ? opaque(prelude, value) : value);
}

std::string opaque(Prelude& prelude, const std::string& value) {
  return call_instruction(prelude, "opaque", "mov.b32", i32, {{i32, value}});
}

std::string spell_round_to_odd(Prelude& prelude, std::string_view down, std::string_view up) {
  // Rounding to nearest twice can be wrong. The odd neighbour is never a tie.
  prelude.define("__device__ inline float odd_one(float down, float up) {\n"
                 "  return __float_as_uint(down) & 1 ? down : up;\n"
                 "}");
  return fmt::format("odd_one({}, {})", down, up);
}

bool narrows_in_pairs(const Prelude& prelude, StorageType to) {
  return is_narrow_float(to) && prelude.header().target.has(is_fp8(to) ? Feature::Fp8Instructions
                                                                       : Feature::Bf16Instructions);
}

std::string spell_narrow_pair(Prelude& prelude, const std::string& low, const std::string& high,
                              StorageType to) {
  return call_instruction(
      prelude, fmt::format("to_{}x2", name_of(to)),
      fmt::format("cvt.rn{}.{}x2.f32 %0, %2, %1;", is_fp8(to) ? ".satfinite" : "", name_of(to)),
      unsigned_of(2 * size_of(to)), {{f32, low}, {f32, high}});
}

std::string spell_widen_pair(Prelude& prelude, const std::string& pair, StorageType from) {
  return call_instruction(prelude, fmt::format("widen_{}x2", name_of(from)),
                          fmt::format("cvt.rn.f16x2.{}x2", name_of(from)), u32, {{u16, pair}});
}

} // namespace kiln::detail::cuda
