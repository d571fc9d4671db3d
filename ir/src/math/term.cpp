// Turns the operators of a formula into instructions.
#include "ir/src/math/term.hpp"

#include "ir/src/ops/op_table.hpp"

#include <algorithm>
#include <utility>

namespace kiln::detail::formulas {
namespace {

Term first_term(std::initializer_list<Argument> arguments) {
  const Argument* found = std::ranges::find_if(
      arguments, [](const Argument& each) { return std::holds_alternative<Term>(each.value); });
  return std::get<Term>(found->value);
}

bool may_fuse(Argument argument) {
  const Term* term = std::get_if<Term>(&argument.value);
  return term != nullptr && kind_of(term->type().dtype) == Kind::Float &&
         term->writer->may_fuse(term->id);
}

Term reinterpret(Term x, StorageType narrow, StorageType wide) {
  return x.writer->append({.op = Op::Reinterpret,
                           .type = {.dtype = width(x) == 32 ? narrow : wide},
                           .operands = {x.id}});
}

template <class Real> Term horner(Term x, std::span<const Real> coefficients) {
  Term sum = like(x, coefficients.back());
  for (std::size_t i = coefficients.size() - 1; i > 0; --i) {
    sum = fma(sum, x, coefficients[i - 1]);
  }
  return sum;
}

} // namespace

Type Term::type() const { return writer->type_of(id); }

Term Writer::append(Instruction instruction) {
  instruction.location = location_;
  add_optional_attributes(instruction);
  instruction.type = infer_type(function_, instruction);
  const auto id = static_cast<ValueId>(function_.instructions.size());
  function_.instructions.push_back(std::move(instruction));
  block_->push_back(id);
  return {this, id};
}

Term Writer::guard(Term condition, Term fallback, llvm::function_ref<Term()> compute) {
  const int lanes = condition.type().lanes;
  const auto lane = [&](int i) {
    return append({.op = Op::Extract, .operands = {condition.id}, .attributes = {i}});
  };
  Term any = lanes == 1 ? condition : lane(0);
  for (int i = 1; i < lanes; ++i) {
    any = any | lane(i);
  }
  Block body;
  Block* const outer = std::exchange(block_, &body);
  append({.op = Op::Yield, .operands = {compute().id}});
  block_ = outer;
  return append({.op = Op::Guard, .operands = {any.id, fallback.id}, .blocks = {std::move(body)}});
}

bool Writer::may_fuse(ValueId id) const {
  const Instruction& instruction = function_[id];
  return index_of(id) < first_own_ || instruction.op == Op::Multiply ||
         (instruction.op == Op::Negate && may_fuse(instruction.operands[0]));
}

Term like(Term model, Argument argument) {
  if (const Term* term = std::get_if<Term>(&argument.value)) {
    return *term;
  }
  if (const Constant* constant = std::get_if<Constant>(&argument.value)) {
    return model.is_f32() ? like(model, constant->for_f32) : like(model, constant->for_f64);
  }
  const Scalar number = std::get<Scalar>(argument.value).cast(model.type().dtype);
  return model.writer->append({.op = Op::Constant,
                               .type = {.dtype = number.dtype()},
                               .attributes = {static_cast<std::int64_t>(number.bits())}});
}

Term apply(Op op, std::initializer_list<Argument> arguments) {
  const Term model = first_term(arguments);
  Instruction instruction{.op = op};
  for (const Argument& argument : arguments) {
    instruction.operands.push_back(like(model, argument).id);
  }
  return model.writer->append(std::move(instruction));
}

// A compensated sum needs the very operands that its other steps see. An `fma` by 1 is a sum that
// no product can fuse into.
Term operator+(Argument a, Argument b) {
  return may_fuse(a) || may_fuse(b) ? fma(b, 1, a) : apply(Op::Add, {a, b});
}

Term operator-(Argument a, Argument b) {
  return may_fuse(a) || may_fuse(b) ? fma(b, -1, a) : apply(Op::Subtract, {a, b});
}

Term select(Term condition, Argument a, Argument b) {
  const Term model = first_term({a, b});
  return condition.writer->append(
      {.op = Op::Select, .operands = {condition.id, like(model, a).id, like(model, b).id}});
}

Term cast(Term x, StorageType dtype) {
  return x.type().dtype == dtype
             ? x
             : x.writer->append({.op = Op::Cast, .type = {.dtype = dtype}, .operands = {x.id}});
}

Term as_unsigned(Term x) { return reinterpret(x, u32, u64); }
Term as_signed(Term x) { return reinterpret(x, i32, i64); }
Term as_float(Term x) { return reinterpret(x, f32, f64); }

Term polynomial(Term x, std::span<const float> coefficients) { return horner(x, coefficients); }
Term polynomial(Term x, std::span<const double> coefficients) { return horner(x, coefficients); }

} // namespace kiln::detail::formulas
