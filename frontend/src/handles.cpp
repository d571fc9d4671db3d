// Gives literals their dtypes, and appends what the operators stand for.
#include "ir/src/fail.hpp"

#include <kiln/frontend/functions.hpp>

#include <algorithm>
#include <array>
#include <functional>

namespace kiln::detail {

ir::Value Term::expand(const ir::Builder& builder, StorageType dtype) const {
  if (value_) {
    return *value_;
  }
  const Scalar typed = [&] {
    try {
      return Scalar(literal_, dtype, Location{});
    } catch (const Error& error) {
      throw Error(ErrorKind::InvalidKernel, error.what(), at_);
    }
  }();
  return builder.constant(typed, at_);
}

ir::Value Term::expand_as(const ir::Builder& builder, ir::Type type) const {
  const ir::Value value = expand(builder, type.dtype);
  return value.type().lanes == 1 && value.type().dtype == type.dtype
             ? retype(ir::Op::Splat, value, type, at_)
             : value;
}

ir::Value apply(ir::Op op, std::initializer_list<Term> terms) {
  const Term& typed = *std::ranges::find_if(std::rbegin(terms), std::rend(terms), &Term::value);
  const ir::Builder builder = typed.value()->builder();
  std::vector<ir::Value> operands;
  operands.reserve(terms.size());
  for (const Term& term : terms) {
    const bool is_condition = op == ir::Op::Select && operands.empty();
    operands.push_back(term.expand(builder, is_condition ? boolean : typed.value()->type().dtype));
  }
  return builder.append(op, operands, terms.begin()->location());
}

const ir::Value& require_kind(const ir::Value& value, Kind kind, Location at) {
  const ir::Type type = value.type();
  if (type.space != ir::Space::Value || (kind != Kind::Number && kind != kind_of(type.dtype))) {
    constexpr std::array handles{"a Bool", "an Int", "a Float", "a Number"};
    fail(ErrorKind::InvalidKernel, at, "{} cannot hold {}; convert it with cast",
         handles.at(static_cast<std::size_t>(kind)), to_string(type));
  }
  return value; // NOLINT(bugprone-return-const-ref-from-parameter): a constructor copies it.
}

ir::Value Condition::join(ir::Op op, const Term& right) const {
  const ir::Builder builder = value_.builder();
  return builder.short_circuit(op, value_, position_, right.expand(builder, boolean), at_);
}

} // namespace kiln::detail
