// Subscripts, and the facts about a tensor.
#include <kiln/frontend/buffers.hpp>

namespace kiln::detail {

Element::Element(ir::Value array, const Term& index)
    : array_(std::move(array)), index_(index.expand(array_.builder(), index_type)),
      at_(index.location()) {}

ir::Value Element::load(CacheHint hint) const {
  return array_.builder().append(ir::Op::Load, {array_, index_},
                                 {.attributes = {static_cast<std::int64_t>(hint)}}, at_);
}

void Element::store(const Term& value, CacheHint hint) const {
  const ir::Builder builder = array_.builder();
  builder.append(ir::Op::Store, {array_, index_, value.expand_as(builder, array_.type())},
                 {.attributes = {static_cast<std::int64_t>(hint)}}, at_);
}

ir::Value Element::load_vector(int lanes, CacheHint hint) const {
  return array_.builder().append(
      ir::Op::LoadVector, {array_, index_},
      {.type = {.lanes = lanes}, .attributes = {static_cast<std::int64_t>(hint)}}, at_);
}

void Element::store_vector(const Term& value, CacheHint hint) const {
  const ir::Builder builder = array_.builder();
  builder.append(ir::Op::StoreVector, {array_, index_, value.expand(builder, array_.type().dtype)},
                 {.attributes = {static_cast<std::int64_t>(hint)}}, at_);
}

ir::Value Element::atomic(ir::Op op, std::initializer_list<Term> values, MemoryOrder order,
                          MemoryScope scope) const {
  const ir::Builder builder = array_.builder();
  std::vector operands{array_, index_};
  for (const Term& value : values) {
    operands.push_back(value.expand_as(builder, array_.type()));
  }
  return builder.append(
      op, operands,
      {.attributes = {static_cast<std::int64_t>(order), static_cast<std::int64_t>(scope)}}, at_);
}

Term Element::opposite(const Term& value) const {
  const StorageType dtype = array_.type().dtype;
  const Term typed(value.expand(array_.builder(), dtype), at_);
  const bool wraps = kind_of(dtype) == Kind::Int && dtype != index_type;
  return {wraps ? apply(ir::Op::WrappingSubtract, {{0, at_}, typed})
                : apply(ir::Op::Negate, {typed}),
          at_};
}

ir::Value tensor_fact(const ir::Value& tensor, ir::Op op, std::optional<int> axis, Location at) {
  const ir::Builder builder = tensor.builder();
  ir::Details details;
  if (axis) {
    const int rank = builder.rank(tensor, at);
    details.attributes = {*axis < 0 && *axis >= -rank ? *axis + rank : *axis};
  }
  return builder.append(op, {tensor}, std::move(details), at);
}

} // namespace kiln::detail
