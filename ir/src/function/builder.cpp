// The public face of an Expansion.
#include "ir/src/fail.hpp"
#include "ir/src/function/expansion.hpp"

#include <kiln/ir/builder.hpp>

#include <utility>

namespace kiln::ir {

Builder Value::builder() const { return Builder(expansion_); }

Builder::Builder(std::shared_ptr<detail::Expansion> expansion) : expansion_(std::move(expansion)) {}

Value Builder::append(Op op, const std::vector<Value>& operands, Location at) const {
  return expansion_->append(op, operands, {}, at);
}

Value Builder::append(Op op, const std::vector<Value>& operands, Details details,
                      Location at) const {
  return expansion_->append(op, operands, std::move(details), at);
}

Value Builder::constant(Scalar value, Location at) const {
  return append(
      Op::Constant, {},
      {.type = {.dtype = value.dtype()}, .attributes = {static_cast<std::int64_t>(value.bits())}},
      at);
}

void Builder::enter(const Value& owner, int block) const { expansion_->enter(owner, block); }

void Builder::enter_else(const Value& owner, const Value& condition, Location at) const {
  expansion_->enter_else(owner, condition, at);
}

void Builder::leave(const Value& owner) const { expansion_->leave(owner); }

std::size_t Builder::position() const { return expansion_->position(); }

bool Builder::is_in_loop() const { return expansion_->is_in_loop(); }

Value Builder::short_circuit(Op op, const Value& left, std::size_t position, const Value& right,
                             Location at) const {
  return expansion_->short_circuit(op, left, position, right, at);
}

std::optional<Scalar> Builder::constant_of(const Value& value, Location at) const {
  const detail::Instruction& instruction = expansion_->definition(value, at);
  return instruction.op == Op::Constant ? std::optional(detail::constant_value(instruction))
                                        : std::nullopt;
}

int Builder::rank(const Value& buffer, Location at) const {
  const detail::Instruction& instruction = expansion_->definition(buffer, at);
  if (instruction.op != Op::Parameter) {
    fail(ErrorKind::InvalidKernel, at, "{} has no rank; it is not a tensor",
         to_string(buffer.type()));
  }
  return static_cast<int>(instruction.attributes[0]);
}

const Target& Builder::target() const { return expansion_->header().target; }

Dim3 Builder::cube_dim() const {
  if (!expansion_->header().is_kernel()) {
    fail(ErrorKind::InvalidKernel,
         "the function depends on the size of a cube, which is chosen later; compute each "
         "result from the operands alone");
  }
  return expansion_->header().cube_dim;
}

Dim3 Builder::cluster_dim() const { return expansion_->header().cluster_dim; }

void Builder::make_strict() const { expansion_->make_strict(); }

} // namespace kiln::ir
