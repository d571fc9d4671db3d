// The IR's elementwise operations on LLVM values, which are all scalars or all vectors of one
// length. A narrow float is an integer that holds its bits, and a bool is an i1.
#pragma once

#include "ir/src/function.hpp"

#include <llvm/IR/IRBuilder.h>

namespace kiln::detail::native {

using Builder = llvm::IRBuilder<>;
using Values = llvm::ArrayRef<llvm::Value*>;

/// No dtype here is `index`.
llvm::Type* element_type(Builder& b, StorageType dtype);

/// The type with the length of `like`, and these elements.
inline llvm::Type* shaped_as(const llvm::Value* like, llvm::Type* element) {
  return like->getType()->getWithNewType(element);
}

/// A constant with the type of `like`.
inline llvm::Constant* integer_like(const llvm::Value* like, std::uint64_t bits) {
  return llvm::ConstantInt::get(like->getType(), bits);
}
inline llvm::Constant* float_like(const llvm::Value* like, double number) {
  return llvm::ConstantFP::get(like->getType(), number);
}

llvm::Value* bits_of(Builder& b, llvm::Value* number);

/// `dtype` is that of the first operand, and of the second for a `select`.
llvm::Value* compute(Builder& b, Op op, StorageType dtype, Values operands);
llvm::Value* compute_integers(Builder& b, Op op, StorageType dtype, Values operands);
llvm::Value* compute_floats(Builder& b, Op op, StorageType dtype, Values operands);

/// The `cast` instruction.
llvm::Value* convert(Builder& b, llvm::Value* value, StorageType from, StorageType to);

/// Rounds an inexact result to the neighbour whose last bit is set. That is never a tie in a
/// narrower format, so rounding it again is as good as rounding once. `lost` has the sign of the
/// exact result less `rounded`.
llvm::Value* rounded_to_odd(Builder& b, llvm::Value* rounded, llvm::Value* lost);

} // namespace kiln::detail::native
