// Gives literals their dtypes, and appends what the operators stand for.
#include "ir/src/fail.hpp"

#include <kiln/frontend/functions.hpp>

#include <algorithm>
#include <array>
#include <functional>

namespace kiln::detail {
namespace {

/// An integer count in the dtype of the integer that it shifts. One that is negative or oversized
/// stays so.
ir::Value as_shift_count(ir::Value count, StorageType dtype, Location at) {
  const StorageType own = count.type().dtype;
  if (own == dtype || kind_of(own) != Kind::Int || kind_of(dtype) != Kind::Int) {
    return count;
  }
  // An index may have either width.
  if (size_of(own == index_type ? i64 : own) > size_of(dtype == index_type ? i32 : dtype)) {
    constexpr int widest = 64;
    count = apply(ir::Op::Min, {{count, at}, {widest, at}});
    if (own == index_type || has_sign(own)) {
      count = apply(ir::Op::Max, {{count, at}, {-1, at}});
    }
  }
  return retype(ir::Op::Cast, count, {.dtype = dtype}, at);
}

} // namespace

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
  const Location at = terms.begin()->location();
  if (op == ir::Op::ShiftLeft || op == ir::Op::ShiftRight) {
    operands[1] = as_shift_count(operands[1], operands[0].type().dtype, at);
  }
  return builder.append(op, operands, at);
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
