// Finds operands, and chooses what to do with them.
#include "tests/random/expressions.hpp"

#include "ir/src/ops/op_table.hpp"

namespace kiln::test {

using ir::Op;
using ir::Type;

Expressions::Expressions(Dice& dice, Writer& writer, Math math, StorageType index_dtype)
    : dice_(dice), writer_(writer), math_(math), index_dtype_(index_dtype),
      lanes_{1, dice.pick({1, 2, 2, 3, 4}), dice.pick({1, 2, 4, 4, 5, 8, 16})} {
  while (dtypes_.size() < 4) {
    dtypes_.push_back(static_cast<StorageType>(dice.below(tensor_dtypes + 1)));
  }
}

Type Expressions::some_type() {
  const auto any = static_cast<StorageType>(dice_.below(tensor_dtypes + 1));
  return {.dtype = dice_.one_in(10) ? any : dice_.pick(dtypes_), .lanes = dice_.pick(lanes_)};
}

Term Expressions::value(Type type) {
  const std::vector<Term> same = writer_.visible([&](Type other) { return other == type; });
  if (!same.empty() && !dice_.one_in(4)) {
    const int reach = 1 + dice_.below(same.size());
    return same.rbegin()[dice_.below(reach)];
  }
  const std::vector<Term> alike = writer_.visible(
      [&](Type other) { return other.space == ir::Space::Value && other.lanes == type.lanes; });
  switch (dice_.below(6)) {
  case 0: {
    const Term scalar = writer_.constant(dice_.scalar(type.dtype), type.dtype);
    return type.lanes == 1 ? scalar : writer_.add(Op::Splat, {scalar}, {.type = type});
  }
  case 1:
  case 2: return alike.empty() ? load(type) : cast(dice_.pick(alike), type.dtype);
  default: return load(type);
  }
}

Term Expressions::operand(Type type) {
  return value({.dtype = type.dtype, .lanes = dice_.one_in(6) ? 1 : type.lanes});
}

Term Expressions::load(Type type) {
  if (type.dtype == index_type) {
    return cast(load({.dtype = i32, .lanes = type.lanes}), index_type);
  }
  const Term input = writer_.input(type);
  const Term at = subscript(input_length);
  return writer_.add(Op::Load, {input, at}, {.attributes = {dice_.one_in(4) ? dice_.below(5) : 0}});
}

Term Expressions::subscript(int count) {
  const Term length = writer_.constant(count, index_type);
  const std::vector<Term> integers = writer_.visible([](Type type) {
    return type == Type{.dtype = type.dtype} && kind_of(type.dtype) == Kind::Int;
  });
  Term number = writer_.add(Op::AbsolutePos, {}, {.attributes = {std::int64_t(Axis::All)}});
  const Term offset = dice_.one_in(3) ? cast(cast(dice_.pick(integers), u16), index_type)
                                      : writer_.constant(dice_.below(count), index_type);
  number = writer_.add(Op::Remainder, {writer_.add(Op::Add, {number, offset}), length});
  switch (dice_.below(8)) {
  case 0: return writer_.add(Op::Bounded, {number, number, length});
  case 1: return cast(number, dice_.pick<StorageType>({u8, i16, u32, i64, u64}));
  default: return number;
  }
}

Term Expressions::condition() {
  return dice_.one_in(4) ? value({.dtype = boolean}) : comparison({.dtype = some_type().dtype});
}

Term Expressions::cast(const Term& x, StorageType dtype) {
  return writer_.add(Op::Cast, {x}, {.type = {.dtype = dtype}});
}

Term Expressions::without_nan(const Term& x) {
  const StorageType dtype = type_of(x).dtype;
  if (kind_of(dtype) != Kind::Float) {
    return x;
  }
  return writer_.add(Op::Select, {writer_.add(Op::IsNan, {x}), writer_.constant(-2, dtype), x});
}

Term Expressions::apply(Op op, Type type) {
  last_operands_.clear();
  std::vector<Term> operands;
  while (operands.size() < detail::info(op).operands) {
    operands.push_back(operand(type));
  }
  if (op == Op::CopySign) {
    operands[1] = without_nan(operands[1]);
  }
  last_op_ = op;
  last_operands_ = operands;
  return writer_.add(op, operands);
}

Term Expressions::operation() {
  const Type type = some_type();
  switch (dice_.below(16)) {
  case 0: return comparison(type);
  case 1:
    return writer_.add(Op::Select, {operand({.dtype = boolean, .lanes = type.lanes}), operand(type),
                                    operand(type)});
  case 2:
  case 3: {
    const Term x = value(type);
    return cast(x, some_type().dtype);
  }
  case 4:
  case 5: return across_lanes(type);
  case 6: return repetition();
  default: break;
  }
  if (type.dtype == boolean) {
    return apply(dice_.pick({Op::And, Op::Or, Op::Xor, Op::Not}), type);
  }
  if (dice_.one_in(2)) {
    return dice_.one_in(4) ? identity(type) : arithmetic(type);
  }
  return kind_of(type.dtype) == Kind::Float ? on_floats(type) : on_integers(type);
}

Term Expressions::comparison(Type type) {
  return apply(
      dice_.pick({Op::Equal, Op::NotEqual, Op::Less, Op::LessEqual, Op::Greater, Op::GreaterEqual}),
      type);
}

/// The last operation again, or with its operands the other way round.
Term Expressions::repetition() {
  const std::vector<Term> all = writer_.visible([](Type) { return true; });
  const auto is_visible = [&](const Term& term) { return std::ranges::count(all, term) > 0; };
  if (last_operands_.empty() || !std::ranges::all_of(last_operands_, is_visible)) {
    return value(some_type());
  }
  if (last_op_ != Op::CopySign && dice_.one_in(2)) {
    std::ranges::reverse(last_operands_);
  }
  return writer_.add(last_op_, last_operands_);
}

Term Expressions::across_lanes(Type type) {
  const Term x = value(type);
  const StorageType other = some_type().dtype;
  const auto has_bits = [](StorageType dtype) { return dtype != boolean && dtype != index_type; };
  const std::size_t lanes = bytes_of(type) / size_of(other);
  const int choice = dice_.below(4);
  if (choice <= 1 && has_bits(type.dtype) && has_bits(other) && lanes <= max_lanes &&
      lanes * size_of(other) == bytes_of(type)) {
    return writer_.add(Op::Reinterpret, {without_nan(x)}, {.type = {.dtype = other}});
  }
  if (choice == 2 && has_bits(type.dtype)) {
    const StorageType wide = kind_of(type.dtype) == Kind::Float ? StorageType(f32) : i32;
    const bool is_alike = has_bits(other) && kind_of(other) == kind_of(type.dtype);
    return writer_.add(Op::Dot, {x, value(type), value({.dtype = is_alike ? other : wide})});
  }
  if (type.lanes < max_lanes / 2 && dice_.one_in(2)) {
    return writer_.add(Op::Join, {x, operand(type)});
  }
  return writer_.add(Op::Extract, {x}, {.attributes = {dice_.below(type.lanes)}});
}

} // namespace kiln::test
