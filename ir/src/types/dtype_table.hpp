// The facts about each dtype, inline for the loops that need them for every element.
#pragma once

#include <kiln/ir/dtype.hpp>

#include <array>
#include <cstdint>
#include <string_view>

namespace kiln::detail {

struct DTypeInfo {
  std::string_view name;
  Kind kind;
  int bytes;
  bool has_sign;
  int mantissa_bits = 0;
};

/// In the order of StorageType.
inline constexpr auto dtype_table = std::to_array<DTypeInfo>({
    {"bool", Kind::Bool, 1, false},
    {"i8", Kind::Int, 1, true},
    {"i16", Kind::Int, 2, true},
    {"i32", Kind::Int, 4, true},
    {"i64", Kind::Int, 8, true},
    {"u8", Kind::Int, 1, false},
    {"u16", Kind::Int, 2, false},
    {"u32", Kind::Int, 4, false},
    {"u64", Kind::Int, 8, false},
    {"e4m3", Kind::Float, 1, true, 3},
    {"e5m2", Kind::Float, 1, true, 2},
    {"f16", Kind::Float, 2, true, 10},
    {"bf16", Kind::Float, 2, true, 7},
    {"f32", Kind::Float, 4, true, 23},
    {"f64", Kind::Float, 8, true, 52},
    {"index", Kind::Int, 8, true},
});

constexpr const DTypeInfo& info(StorageType dtype) {
  return dtype_table[static_cast<std::size_t>(dtype)];
}

constexpr bool is_narrow_float(StorageType dtype) {
  return info(dtype).kind == Kind::Float && info(dtype).bytes < 4;
}

constexpr bool is_signed_integer(StorageType dtype) {
  return info(dtype).kind == Kind::Int && info(dtype).has_sign;
}

/// The low bits of `bits` in the form that `Scalar::bits` describes.
constexpr std::uint64_t extend(std::uint64_t bits, const DTypeInfo& dtype) {
  const int spare = 64 - (8 * dtype.bytes);
  if (dtype.kind == Kind::Bool) {
    return (bits << spare) != 0 ? 1 : 0;
  }
  if (dtype.kind == Kind::Int && dtype.has_sign) {
    return static_cast<std::uint64_t>(static_cast<std::int64_t>(bits << spare) >> spare);
  }
  return (bits << spare) >> spare;
}

} // namespace kiln::detail
