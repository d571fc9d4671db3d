// Element types, their kinds, and the C++ types that hold them on the host.
#pragma once

#include <kiln/ir/export.hpp>

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace kiln {

/// The type of one element. `Index` is a signed integer of 32 or 64 bits, as each launch needs;
/// kernels compute with it, but tensors cannot hold it.
enum class StorageType : std::uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  E4M3,
  E5M2,
  F16,
  BF16,
  F32,
  F64,
  Index
};

/// What C++ knows of a dtype at compile time. `Number` stands for any dtype.
enum class Kind : std::uint8_t { Bool, Int, Float, Number };

/// A StorageType whose kind is known to C++, so that `cast(i, f32)` is a `Float`.
template <Kind K> struct DType {
  StorageType value;
  constexpr operator StorageType() const { return value; }
};

inline constexpr DType<Kind::Bool> boolean{StorageType::Bool};
inline constexpr DType<Kind::Int> i8{StorageType::I8};
inline constexpr DType<Kind::Int> i16{StorageType::I16};
inline constexpr DType<Kind::Int> i32{StorageType::I32};
inline constexpr DType<Kind::Int> i64{StorageType::I64};
inline constexpr DType<Kind::Int> u8{StorageType::U8};
inline constexpr DType<Kind::Int> u16{StorageType::U16};
inline constexpr DType<Kind::Int> u32{StorageType::U32};
inline constexpr DType<Kind::Int> u64{StorageType::U64};
inline constexpr DType<Kind::Int> index_type{StorageType::Index};
inline constexpr DType<Kind::Float> e4m3{StorageType::E4M3};
inline constexpr DType<Kind::Float> e5m2{StorageType::E5M2};
inline constexpr DType<Kind::Float> f16{StorageType::F16};
inline constexpr DType<Kind::Float> bf16{StorageType::BF16};
inline constexpr DType<Kind::Float> f32{StorageType::F32};
inline constexpr DType<Kind::Float> f64{StorageType::F64};

/// The most lanes that a vector can have.
inline constexpr int max_lanes = 16;

/// "f32", "bool", "index".
KILN_API std::string_view name_of(StorageType dtype);
/// The dtype that `name_of` calls `name`. Throws if there is none.
KILN_API StorageType parse_dtype(std::string_view name);
/// Bytes per element. The host holds an index in 8.
KILN_API std::size_t size_of(StorageType dtype);
/// `Bool`, `Int` or `Float`.
KILN_API Kind kind_of(StorageType dtype);
/// Whether the dtype has negative values.
KILN_API bool has_sign(StorageType dtype);

namespace detail {
constexpr bool is_fp8(StorageType dtype) { return dtype == e4m3 || dtype == e5m2; }
} // namespace detail

/// The most bytes that a unit moves with one instruction.
inline constexpr std::size_t widest_access = 16;

/// The alignment of a vector in memory: the largest power of two in its size, up to 16.
KILN_API std::size_t alignment_of(StorageType dtype, int lanes);

/// The bits of an e4m3 on the host: an fp8 up to 448, with no infinities.
struct Float8E4M3 {
  std::uint8_t bits;
};

/// The bits of an e5m2 on the host: an fp8 up to 57344.
struct Float8E5M2 {
  std::uint8_t bits;
};

/// The bits of an f16 on the host. `Scalar` converts to and from it.
struct Float16 {
  std::uint16_t bits;
};

/// The bits of a bf16 on the host. `Scalar` converts to and from it.
struct BFloat16 {
  std::uint16_t bits;
};

/// A C++ type that holds one element.
template <class T>
concept HostScalar =
    (std::is_arithmetic_v<T> && sizeof(T) <= 8) || std::same_as<T, Float16> ||
    std::same_as<T, BFloat16> || std::same_as<T, Float8E4M3> || std::same_as<T, Float8E5M2>;

/// The dtype that a C++ type holds.
template <HostScalar T>
inline constexpr StorageType dtype_of = []() -> StorageType {
  if constexpr (std::same_as<T, bool>) { // NOLINT(bugprone-branch-clone)
    return boolean;
  } else if constexpr (std::integral<T>) {
    const auto by_size =
        std::is_signed_v<T> ? std::array{i8, i16, i32, i64} : std::array{u8, u16, u32, u64};
    return by_size[std::countr_zero(sizeof(T))];
  } else if constexpr (std::floating_point<T>) {
    return sizeof(T) == 4 ? f32 : f64;
  } else if constexpr (sizeof(T) == 1) {
    return std::same_as<T, Float8E4M3> ? e4m3 : e5m2;
  } else {
    return std::same_as<T, Float16> ? f16 : bf16;
  }
}();

} // namespace kiln
