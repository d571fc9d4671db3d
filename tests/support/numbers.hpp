// The values of every dtype in plain C++, so that no expected value comes from Kiln.
#pragma once

#include <kiln/ir/dtype.hpp>

#include <array>
#include <cstdint>
#include <limits>
#include <vector>

namespace kiln::test {

/// Holds every value of every dtype exactly.
using Real = long double;
static_assert(std::numeric_limits<Real>::digits >= 64);
using Values = std::vector<Real>;

inline constexpr Real infinity = std::numeric_limits<Real>::infinity();
inline constexpr Real not_a_number = std::numeric_limits<Real>::quiet_NaN();

inline constexpr std::array<StorageType, 8> integer_dtypes{i8, i16, i32, i64, u8, u16, u32, u64};
inline constexpr std::array<StorageType, 6> float_dtypes{e4m3, e5m2, f16, bf16, f32, f64};
inline constexpr std::array<StorageType, 15> all_dtypes{
    boolean, i8, i16, i32, i64, u8, u16, u32, u64, e4m3, e5m2, f16, bf16, f32, f64};

/// The greatest finite value.
Real highest(StorageType dtype);
/// The least finite value.
Real lowest(StorageType dtype);
/// The gap between 1 and the next float.
Real epsilon(StorageType dtype);
/// The least positive float.
Real tiniest(StorageType dtype);

/// The bits of the nearest value of `dtype`, with ties to even. Integers wrap, and fp8 saturates
/// unless the value is an infinity that it has.
std::uint64_t encode(Real value, StorageType dtype);
/// The value whose bits are the low ones of `bits`.
Real decode(std::uint64_t bits, StorageType dtype);
/// What a cast must give.
Real converted(Real value, StorageType from, StorageType to);

/// The values at which arithmetic on a dtype is most likely to go wrong.
Values edge_values(StorageType dtype);

/// `compute(0)` to `compute(count - 1)`.
template <class Compute> Values tabulate(std::int64_t count, const Compute& compute) {
  Values values(static_cast<std::size_t>(count));
  for (std::int64_t i = 0; i < count; ++i) {
    values[i] = static_cast<Real>(compute(i));
  }
  return values;
}

/// 0 to `count - 1`.
Values iota(std::int64_t count);

} // namespace kiln::test
