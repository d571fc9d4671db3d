// C++ computes in `int` or wider, and leaves signed overflow and oversized shifts undefined. The
// IR does neither.
#include "codegen/src/cuda/integers.hpp"

#include "codegen/src/cuda/assembly.hpp"
#include "codegen/src/cuda/casts.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <fmt/core.h>

#include <array>
#include <limits>

namespace kiln::detail::cuda {
namespace {

/// The body of a function of `a` and `b`, or nothing. {T} is their type, {U} is an unsigned type
/// that C++ does not promote, and {spare} is how many more bits that has.
std::string_view function_body(Op op, StorageType dtype) {
  const bool is_signed = has_sign(dtype);
  switch (op) {
  case Op::WrappingAdd: return "{U}(a) + {U}(b)";
  case Op::WrappingSubtract: return "{U}(a) - {U}(b)";
  case Op::WrappingMultiply: return "{U}(a) * {U}(b)";
  case Op::ShiftLeft: return "{U}(b) < {bits} ? {U}(a) << b : 0";
  case Op::ShiftRight:
    return is_signed ? "a >> min({U}(b), {U}({bits} - 1))" : "b < {bits} ? a >> b : 0";
  case Op::SaturatingAdd:
    return is_signed
               ? "a + min(max(b, -{highest} - 1 - min(a, {T}(0))), {highest} - max(a, {T}(0)))"
               : "min(a, {T}(~b)) + b";
  case Op::SaturatingSubtract:
    return is_signed
               ? "a - min(max(b, max(a, {T}(-1)) - {highest}), min(a, {T}(-1)) + {highest} + 1)"
               : "max(a, b) - b";
  case Op::MultiplyHigh:
    if (size_of(dtype) < 4) {
      return "{U}(a) * {U}(b) >> {bits}";
    }
    return is_signed ? "__mul{wide}hi(a, b)" : "__umul{wide}hi(a, b)";
  case Op::PopCount: return "__popc{ll}({U}(a) << {spare})";
  case Op::LeadingZeros: return "__clz{ll}({U}(a) << {spare} >> {spare}) - {spare}";
  case Op::TrailingZeros: return "min(__clz{ll}(__brev{ll}(a)), {bits})";
  case Op::ReverseBits: return "__brev{ll}(a) >> {spare}";
  default: return {};
  }
}

Op wrapping_form(Op op) {
  switch (op) {
  case Op::Add: return Op::WrappingAdd;
  case Op::Subtract: return Op::WrappingSubtract;
  case Op::Multiply: return Op::WrappingMultiply;
  default: return op;
  }
}

std::string spell_fast_divide(Prelude& prelude, StorageType dtype,
                              std::span<const std::string> operands) {
  prelude.type(u32);
  prelude.type(u64);
  prelude.define(fmt::format(
      R"(__device__ inline {0} fast_divide({0} n, u64 multiplier, u32 shift) {{
  const {0} scaled = {1}(n) + {1}({2});
  return {1}(scaled >> min(shift, {3}u)) + ({1}(n) >> {3});
}})",
      prelude.type(dtype), name_of(unsigned_of(size_of(dtype))),
      dtype == i64 ? "__mul64hi(n, multiplier)" : "__mulhi(n, ((multiplier - 1) >> 32) + 1)",
      (8 * size_of(dtype)) - 1));
  return fmt::format("fast_divide({}, {}, {})", operands[0], operands[1], operands[2]);
}

/// The signs are a step of their own. Given a constant selector that asks `prmt` for a sign of its
/// first operand, ptxas 13.0 can drop that operand.
std::string spell_permute_bytes(Prelude& prelude, std::span<const std::string> operands) {
  const std::string signs = call_instruction(prelude, "prmt", "prmt.b32", u32,
                                             {{u32, "x"}, {u32, "x"}, {u32, "0x7654 | signs"}});
  prelude.define(fmt::format(R"(__device__ inline u32 permute_bytes(u32 a, u32 b, u32 selector) {{
  const u32 x = __byte_perm(a, b, selector), signs = selector & 0x8888;
  return signs == 0 ? x : {};
}})",
                             signs));
  return fmt::format("permute_bytes({}, {}, {})", operands[0], operands[1], operands[2]);
}

} // namespace

std::string spell_integer(Prelude& prelude, Scalar value) {
  const StorageType dtype = value.dtype();
  if (dtype == i32 && value.as<std::int32_t>() >= 0) {
    return to_string(value);
  }
  if (dtype == i64 && value.as<std::int64_t>() == std::numeric_limits<std::int64_t>::min()) {
    return "(-9223372036854775807ll - 1)"; // Without its sign, the number is no i64.
  }
  if (dtype == u32 || dtype == u64) {
    return to_string(value) + (dtype == u32 ? "u" : "ull");
  }
  return fmt::format("{}({})", prelude.type(dtype), to_string(value));
}

std::optional<std::string> spell_by_width(Prelude& prelude, Op op, StorageType dtype,
                                          std::span<const std::string> operands) {
  if (op == Op::FastDivide) {
    return spell_fast_divide(prelude, dtype, operands);
  }
  if (op == Op::PermuteBytes) {
    return spell_permute_bytes(prelude, operands);
  }
  if (dtype == u16 && op == Op::Negate) {
    return spell_by_width(prelude, Op::WrappingSubtract, dtype,
                          std::array<std::string, 2>{"u16(0)", operands[0]});
  }
  op = dtype == u16 ? wrapping_form(op) : op; // As `int`, a product could overflow.
  const std::string_view pattern = function_body(op, dtype);
  if (pattern.empty()) {
    return std::nullopt;
  }
  const std::size_t bits = 8 * size_of(dtype);
  const bool is_long = bits == 64;
  const std::string& type = prelude.type(dtype);
  std::string body = fmt::format(
      fmt::runtime(pattern), fmt::arg("T", type), fmt::arg("U", prelude.type(is_long ? u64 : u32)),
      fmt::arg("bits", bits), fmt::arg("spare", is_long ? 0 : 32 - bits),
      fmt::arg("highest", fmt::format("{}({:#x})", type, (1ULL << (bits - 1)) - 1)),
      fmt::arg("ll", is_long ? "ll" : ""), fmt::arg("wide", is_long ? "64" : ""));
  if (bits == 16 &&
      (op == Op::WrappingAdd || op == Op::WrappingSubtract || op == Op::WrappingMultiply)) {
    body = opaque(prelude, body);
  }
  const bool is_unary = operands.size() == 1;
  prelude.define(fmt::format("__device__ inline {0} {1}({0} a{2}) {{ return {3}; }}", type,
                             info(op).name, is_unary ? "" : fmt::format(", {} b", type), body));
  return is_unary ? fmt::format("{}({})", info(op).name, operands[0])
                  : fmt::format("{}({}, {})", info(op).name, operands[0], operands[1]);
}

} // namespace kiln::detail::cuda
