// Division by a number that is fixed for one launch, without the cost of a division.
#pragma once

#include <kiln/frontend/handles.hpp>

#include <span>
#include <vector>

namespace kiln {

/// A kernel's parameter whose argument is a positive host integer. `n / d` and `n % d` give what
/// they do for an `Int`, for every `n` of any integer dtype but u64, in a multiply and two shifts.
class KILN_API Divisor {
public:
  /// What a launch passes. Making one of a number below 1 throws.
  struct KILN_API Argument {
    Argument(std::int64_t number, Location at = Location::current());

    Scalar value = 0;
    Scalar multiplier = 0;
    Scalar shift = 0;
  };

  /// Makes a divisor from the values of an Argument's fields.
  Divisor(const Int& value, const Int& multiplier, const Int& shift)
      : value_(value), multiplier_(multiplier), shift_(shift) {}

  /// The number itself, as an `index`.
  [[nodiscard]] const Int& get() const { return value_; }

  friend Int operator/(Operand<Kind::Int> number, const Divisor& divisor) {
    return divisor.expand(ir::Op::Divide, number);
  }
  friend Int operator%(Operand<Kind::Int> number, const Divisor& divisor) {
    return divisor.expand(ir::Op::Remainder, number);
  }

private:
  [[nodiscard]] Int expand(ir::Op op, const detail::Term& number) const;

  Int value_;
  Int multiplier_;
  Int shift_;
};

/// The coordinates that come `position`th in a row-major shape, the outermost first. The outermost
/// extent is not needed, so there is one more coordinate than `inner_extents`.
[[nodiscard]] KILN_API std::vector<Int> unravel(const Int& position,
                                                std::span<const Divisor> inner_extents,
                                                Location at = Location::current());

/// `n / divisor`, for an `n` that is a multiple of the divisor or is not negative. For a power of
/// two it is one shift, without the three instructions that round a negative number towards zero.
[[nodiscard]] KILN_API Int quotient(const Int& n, int divisor, Location at = Location::current());
/// `n % divisor`, under the same condition.
[[nodiscard]] KILN_API Int modulo(const Int& n, int divisor, Location at = Location::current());

} // namespace kiln
