// Else-if chains, switches and loops.
#include "ir/src/fail.hpp"

#include <kiln/frontend/control.hpp>

#include <algorithm>

namespace kiln {

ir::Value Branch::append_if(const ir::Builder& builder, const detail::Term& condition) {
  return builder.append(ir::Op::If, {condition.expand(builder, boolean)}, condition.location());
}

void Branch::enter_else() const {
  for (const ir::Value& owner : owners_) {
    owner.builder().enter(owner, 1);
  }
}

void Branch::enter_else_with_condition() const {
  for (const ir::Value& owner : owners_) {
    owner.builder().enter_else(owner);
  }
}

void Branch::leave_else() const {
  for (std::size_t i = owners_.size(); i-- > 0;) {
    owners_[i].builder().leave(owners_[i]);
  }
}

ir::Value Switch::is_among(const std::vector<std::int64_t>& labels, Location at) const {
  const ir::Builder builder = value_.builder();
  ir::Value found = builder.constant(false, at);
  for (const std::int64_t label : labels) {
    found = builder.append(ir::Op::Or,
                           {found, detail::apply(ir::Op::Equal, {{value_, at}, {label, at}})}, at);
  }
  return found;
}

// The cases are branches in a row, so that there can be any number of them. NVRTC sees the switch.
ir::Value Switch::append_case(const std::vector<std::int64_t>& labels, Location at) {
  for (const std::int64_t label : labels) {
    if (std::ranges::find(labels_, label) != labels_.end()) {
      detail::fail(ErrorKind::InvalidKernel, at, "this switch has two cases for {}; drop one",
                   label);
    }
    labels_.push_back(label);
  }
  return value_.builder().append(ir::Op::If, {is_among(labels, at)}, at);
}

ir::Value Switch::append_default(Location at) const {
  const ir::Builder builder = value_.builder();
  return builder.append(ir::Op::If, {builder.append(ir::Op::Not, {is_among(labels_, at)}, at)}, at);
}

Range::Range(const ir::Builder& builder, std::initializer_list<detail::Term> bounds, Location at)
    : at_(at) {
  StorageType dtype = index_type;
  for (const detail::Term& bound : bounds) {
    dtype = bound.value() != nullptr ? bound.value()->type().dtype : dtype;
  }
  for (const detail::Term& bound : bounds) {
    bounds_.push_back(bound.expand(builder, dtype));
  }
  // No type rule can refuse this, since folding may give such a step to a loop that never runs.
  const detail::Term& step = *std::rbegin(bounds);
  if (step.value() == nullptr && step.literal().bits() == 0) {
    detail::fail(ErrorKind::InvalidKernel, at, "a loop with a step of 0 never ends");
  }
}

Range Range::unroll(int factor) const {
  Range unrolled = *this;
  unrolled.unroll_ = factor == 0 ? -1 : factor; // The loop's type rule refuses what is below 1.
  return unrolled;
}

Range::Iterator Range::begin() const {
  const ir::Builder builder = bounds_.front().builder();
  const ir::Value counter = builder.append(ir::Op::For, bounds_, {.attributes = {unroll_}}, at_);
  builder.enter(counter);
  return Iterator(counter);
}

} // namespace kiln
