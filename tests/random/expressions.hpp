// Random values, made of those that are in scope.
#pragma once

#include "tests/random/writer.hpp"

namespace kiln::test {

class Expressions {
public:
  /// Chooses a few dtypes and vector sizes, so that the kernel's values can feed each other.
  Expressions(Dice& dice, Writer& writer, Math math, StorageType index_dtype);

  /// One of the kernel's types, or now and then any other.
  ir::Type some_type();
  /// A value of this type: usually a recent one.
  Term value(ir::Type type);
  /// An integer from 0 to `count - 1`, of any dtype.
  Term subscript(int count);
  /// A bool on which units may differ.
  Term condition();

  /// Appends one random operation, and whatever keeps it from faulting.
  Term operation();

  Term cast(const Term& x, StorageType dtype);

private:
  /// A vector of this type, or now and then a scalar that stands for it.
  Term operand(ir::Type type);
  Term load(ir::Type type);
  /// With a NaN, whose bits devices need not agree on, replaced.
  Term without_nan(const Term& x);

  Term arithmetic(ir::Type type);
  Term identity(ir::Type type);
  Term on_integers(ir::Type type);
  Term on_floats(ir::Type type);
  Term division(ir::Op op, ir::Type type);
  Term fast_division(ir::Type type);
  Term comparison(ir::Type type);
  Term across_lanes(ir::Type type);
  Term repetition();
  Term apply(ir::Op op, ir::Type type);

  Dice& dice_;
  Writer& writer_;
  Math math_;
  StorageType index_dtype_;
  std::vector<StorageType> dtypes_;
  std::vector<int> lanes_;
  /// The last elementwise operation that `apply` made.
  ir::Op last_op_{};
  std::vector<Term> last_operands_;
};

} // namespace kiln::test
