// Division by a multiplication and shifts, whose operands the host works out.
#include "ir/src/fail.hpp"
#include "ir/src/function/expansion.hpp"
#include "ir/src/ops/evaluate.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/divisor.hpp>
#include <kiln/frontend/integers.hpp>

#include <bit>

namespace kiln {

Divisor::Argument::Argument(std::int64_t number, Location at) {
  if (number < 1) {
    fail(ErrorKind::InvalidLaunch, at, "a Divisor must be at least 1, not {}", number);
  }
  const detail::FastDivisor fast(number);
  value = Scalar::from_bits(static_cast<std::uint64_t>(number), index_type);
  multiplier = fast.multiplier;
  shift = fast.shift;
}

Int Divisor::expand(ir::Op op, const detail::Term& number) const {
  const ir::Builder builder = value_.value().builder();
  const Attribution attribution(builder, number.location());
  const Int given(number.expand(builder, index_type));
  const Int wide = cast(given, given.dtype() == u32 ? i64 : given.dtype());
  const Int n = size_of(wide.dtype()) < 4 ? cast(wide, i32) : wide;
  const Int quotient(
      builder.append(ir::Op::FastDivide, {n.value(), multiplier_.value(), shift_.value()}));
  if (op == ir::Op::Divide) {
    return cast(quotient, given.dtype());
  }
  // The lowest i32 is a multiple of 2^31, which wraps in its dtype.
  const Int whole = n.dtype() == i32 ? wrapping_multiply(quotient, cast(value_, i32))
                                     : quotient * cast(value_, n.dtype());
  return cast(n - whole, given.dtype());
}

std::vector<Int> unravel(const Int& position, std::span<const Divisor> inner_extents, Location at) {
  const Attribution attribution(position.value().builder(), at);
  if (inner_extents.empty()) {
    return {position};
  }
  const Divisor& last = inner_extents.back();
  std::vector<Int> coords = unravel(position / last, inner_extents.first(inner_extents.size() - 1));
  coords.push_back(position % last);
  return coords;
}

Int quotient(const Int& n, int divisor, Location at) {
  const Attribution attribution(n.value().builder(), at);
  const auto bits = static_cast<unsigned>(divisor);
  return std::has_single_bit(bits) ? n >> std::countr_zero(bits) : n / divisor;
}

Int modulo(const Int& n, int divisor, Location at) {
  const Attribution attribution(n.value().builder(), at);
  return std::has_single_bit(static_cast<unsigned>(divisor)) ? n & (divisor - 1) : n % divisor;
}

} // namespace kiln
