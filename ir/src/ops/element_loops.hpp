// What the evaluation of integers and of floats have in common.
#pragma once

#include "ir/src/fail.hpp"
#include "ir/src/ops/evaluate.hpp"
#include "ir/src/ops/op_table.hpp"

#include <functional>

namespace kiln::detail::elements {

using Bits = std::uint64_t;

template <class Compute> void for_each_pair(const Elements& elements, Compute compute) {
  for (std::size_t i = 0; i < elements.result.size(); ++i) {
    elements.result[i] = compute(elements.operands[0][i], elements.operands[1][i]);
  }
}

template <class Compute> void for_each_triple(const Elements& elements, Compute compute) {
  const auto [a, b, c] = elements.operands;
  for (std::size_t i = 0; i < elements.result.size(); ++i) {
    elements.result[i] = compute(a[i], b[i], c[i]);
  }
}

[[noreturn]] inline void undefined(Op op, StorageType dtype) {
  fail(ErrorKind::Internal, "{} has no meaning for {}", info(op).name, name_of(dtype));
}

/// False if `op` is no comparison.
template <class Decode> bool compare(Op op, const Elements& elements, Decode decode) {
  const auto with = [&](auto holds) {
    for_each_pair(elements, [&](Bits a, Bits b) { return holds(decode(a), decode(b)) ? 1U : 0U; });
    return true;
  };
  switch (op) {
  case Op::Equal: return with(std::equal_to{});
  case Op::NotEqual: return with(std::not_equal_to{});
  case Op::Less: return with(std::less{});
  case Op::LessEqual: return with(std::less_equal{});
  case Op::Greater: return with(std::greater{});
  case Op::GreaterEqual: return with(std::greater_equal{});
  default: return false;
  }
}

/// For integers and bools.
void evaluate_integers(Op op, StorageType dtype, const Elements& elements);
void evaluate_floats(Op op, StorageType dtype, const Elements& elements);

} // namespace kiln::detail::elements
