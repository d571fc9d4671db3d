// In a kernel: what keeps sums and means right where plain arithmetic would overflow or cancel.
#pragma once

#include <kiln/frontend/language.hpp>

#include <limits>

namespace kiln::detail {

/// A sum that may overflow on its way has a shrunk twin, whose terms are so many times its own.
/// The twin cannot overflow, but loses tiny terms. So it counts only where the sum has overflowed,
/// and there those terms were lost to rounding anyway.
inline constexpr double shrinkage = 0x1p-48;

/// Whether numbers of that dtype can make a sum overflow, if it is kept in `total`.
inline bool may_overflow(StorageType input, StorageType total) {
  return kind_of(input) == Kind::Float && (input == total || (input == bf16 && total == f32));
}

inline Bool is_finite(const Float& x) { return abs(x) < std::numeric_limits<double>::infinity(); }

/// A sum, or its shrunk twin at full size if the sum has overflowed.
inline Float restored(const Float& sum, const Float& twin) {
  return select(is_finite(sum), sum, twin * (1 / shrinkage));
}

/// The greatest finite number of f32 or f64.
inline double greatest_of(StorageType dtype) {
  return dtype == f64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
}

/// The mean of `count` numbers is `high + low`. One float would not do, since they may differ from
/// each other by as little as its rounding.
struct Centre {
  Float count;
  Float high;
  Float low;
};

/// Two sets of numbers as one. Their squared distances from its mean add up to those from their own
/// two means, plus `gap * weight * gap`.
struct MergedCentres {
  Centre centre;
  Float gap;
  Float weight;
};

/// Chan, Golub and LeVeque's update, which never subtracts two large sums. Either set may be empty.
inline MergedCentres merge_centres(const Centre& a, const Centre& b) {
  const Float count = a.count + b.count;
  const Float share = approx::divide(b.count, max(count, 1));
  const Float gap = (b.high - a.high) + (b.low - a.low);
  const Float shift = fma(gap, share, a.low);
  const Float high = a.high + shift;
  const Bool is_a_empty = a.count == 0;
  return {
      {count, select(is_a_empty, b.high, high), select(is_a_empty, b.low, shift - (high - a.high))},
      gap,
      a.count * share};
}

} // namespace kiln::detail
