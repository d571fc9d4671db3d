// The values at which arithmetic is most likely to go wrong.
#include "tests/random/dice.hpp"

#include "ir/src/types/dtype_table.hpp"

#include <cmath>

namespace kiln::test {

Scalar Dice::scalar(StorageType dtype) {
  if (dtype == boolean) {
    return one_in(2);
  }
  if (dtype == index_type) {
    return scalar(i32).cast(index_type);
  }
  const bool is_float = kind_of(dtype) == Kind::Float;
  switch (below(3)) {
  case 0: return Scalar::from_bits(engine_(), dtype);
  case 1:
    return is_float ? Scalar((below(81) - 40) / 4.0).cast(dtype)
                    : Scalar(below(45) - 10).cast(dtype);
  default:
    return is_float ? edge_of_floats(dtype)
                    : Scalar::from_bits(edge_of_integers(8 * detail::info(dtype).bytes), dtype);
  }
}

/// Around zero, the width, a power of two, or the lowest signed value.
std::uint64_t Dice::edge_of_integers(int width) {
  const auto middle =
      pick<std::uint64_t>({0, 0, std::uint64_t(width), std::uint64_t{1} << below(width),
                           std::uint64_t{1} << (width - 1)});
  return middle + below(3) - 1;
}

/// Around zero, the least normal number, one, infinity, or a power of two at which another dtype
/// ends.
Scalar Dice::edge_of_floats(StorageType dtype) {
  const detail::DTypeInfo& format = detail::info(dtype);
  const std::uint64_t sign = std::uint64_t{1} << ((8 * format.bytes) - 1);
  const std::uint64_t least_normal = std::uint64_t{1} << format.mantissa_bits;
  const double limit =
      std::ldexp(1.0, pick({-149, -126, -24, -14, -9, -1, 7, 8, 15, 16, 24, 31, 32, 63, 64}));
  const auto middle = pick<std::uint64_t>({0, least_normal, Scalar(1).cast(dtype).bits(),
                                           sign - least_normal, Scalar(limit).cast(dtype).bits()});
  const std::uint64_t magnitude = (middle + pick({-1, 0, 0, 1})) & (sign - 1);
  return Scalar::from_bits(magnitude | (one_in(2) ? sign : 0), dtype);
}

} // namespace kiln::test
