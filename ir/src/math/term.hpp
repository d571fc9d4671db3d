// Operators that append instructions, so that the math functions read like formulas.
#pragma once

#include "ir/src/function.hpp"

#include <llvm/ADT/STLFunctionalExtras.h>

#include <limits>
#include <span>
#include <variant>

namespace kiln::detail::formulas {

class Writer;

/// A value in a formula.
struct Term {
  Writer* writer;
  ValueId id;

  [[nodiscard]] Type type() const;
  [[nodiscard]] bool is_f32() const { return type().dtype == f32; }
};

/// A number that has one value among f32 terms, and another among f64 terms.
struct Constant {
  float for_f32;
  double for_f64;

  constexpr Constant operator-() const { return {-for_f32, -for_f64}; }
};

inline constexpr double infinite = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// A term, or a number that takes the dtype of the terms beside it. That dtype must hold the
/// number exactly, so that the host's rounding mode has no say.
struct Argument {
  Argument(Term term) : value(term) {}
  Argument(Constant constant) : value(constant) {}
  template <HostScalar T> Argument(T number) : value(Scalar(number)) {}

  std::variant<Term, Constant, Scalar> value;
};

/// Appends the instructions of one formula to a block.
class Writer {
public:
  Writer(Function& function, Block& block, Location location)
      : function_(function), block_(&block), location_(location),
        first_own_(function.instructions.size()) {}

  /// Gives the instruction its type and the formula's location.
  Term append(Instruction instruction);
  /// What `compute` gives if `condition` holds in any lane, else `fallback`.
  Term guard(Term condition, Term fallback, llvm::function_ref<Term()> compute);

  [[nodiscard]] Type type_of(ValueId id) const { return function_[id].type; }
  /// Whether a back end might see a product in the value, and fuse it into a sum.
  [[nodiscard]] bool may_fuse(ValueId id) const;

private:
  Function& function_;
  Block* block_;
  Location location_;
  std::size_t first_own_;
};

/// Appends an operation whose arguments have one dtype. At least one of them is a term.
Term apply(Op op, std::initializer_list<Argument> arguments);
/// The argument as a term with the dtype of `model`.
Term like(Term model, Argument argument);

/// The arithmetic operators round once, and never fuse with a product. Only `fma` does that.
Term operator+(Argument a, Argument b);
Term operator-(Argument a, Argument b);

inline Term operator-(Term a) { return apply(Op::Negate, {a}); }
inline Term operator*(Argument a, Argument b) { return apply(Op::Multiply, {a, b}); }
inline Term operator/(Argument a, Argument b) { return apply(Op::Divide, {a, b}); }
inline Term operator&(Argument a, Argument b) { return apply(Op::And, {a, b}); }
inline Term operator|(Argument a, Argument b) { return apply(Op::Or, {a, b}); }
inline Term operator^(Argument a, Argument b) { return apply(Op::Xor, {a, b}); }
inline Term operator<<(Argument a, Argument b) { return apply(Op::ShiftLeft, {a, b}); }
inline Term operator>>(Argument a, Argument b) { return apply(Op::ShiftRight, {a, b}); }
inline Term operator==(Argument a, Argument b) { return apply(Op::Equal, {a, b}); }
inline Term operator!=(Argument a, Argument b) { return apply(Op::NotEqual, {a, b}); }
inline Term operator<(Argument a, Argument b) { return apply(Op::Less, {a, b}); }
inline Term operator>(Argument a, Argument b) { return apply(Op::Greater, {a, b}); }

inline Term fma(Argument a, Argument b, Argument c) { return apply(Op::Fma, {a, b, c}); }
inline Term abs(Term x) { return apply(Op::Abs, {x}); }
inline Term sqrt(Term x) { return apply(Op::Sqrt, {x}); }
inline Term round_even(Term x) { return apply(Op::RoundEven, {x}); }
inline Term copysign(Argument size, Term sign) { return apply(Op::CopySign, {size, sign}); }

Term select(Term condition, Argument a, Argument b);
Term cast(Term x, StorageType dtype);

/// Cheaper than `min` and `max`, and a NaN stays one.
inline Term at_most(Term x, Argument limit) { return select(x > limit, limit, x); }
inline Term at_least(Term x, Argument limit) { return select(x < limit, limit, x); }

/// A value's bits as an unsigned integer, as a signed one, and as a float.
Term as_unsigned(Term x);
Term as_signed(Term x);
Term as_float(Term x);

/// The layout of the float that has the size of `x`.
inline int width(Term x) { return 8 * static_cast<int>(size_of(x.type().dtype)); }
inline int fraction_bits(Term x) { return width(x) == 32 ? 23 : 52; }
inline int exponent_bias(Term x) { return width(x) == 32 ? 127 : 1023; }
inline std::uint64_t fraction_mask(Term x) { return (std::uint64_t{1} << fraction_bits(x)) - 1; }

/// Adding this to a float rounds it to an integer, and leaves that integer plus `offset` in the
/// low bits of the sum. It is much cheaper than a `cast`, which saturates.
inline double rounder(Term x, int offset) { return (x.is_f32() ? 0x1.8p23 : 0x1.8p52) + offset; }

/// The power of two whose biased exponent is in the low bits of an integer.
inline Term with_exponent(Term biased) { return as_float(biased << fraction_bits(biased)); }

/// Horner's rule. The coefficients start with the constant one.
Term polynomial(Term x, std::span<const float> coefficients);
Term polynomial(Term x, std::span<const double> coefficients);
inline Term polynomial(Term x, std::span<const float> for_f32, std::span<const double> for_f64) {
  return x.is_f32() ? polynomial(x, for_f32) : polynomial(x, for_f64);
}

} // namespace kiln::detail::formulas
