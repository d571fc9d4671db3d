// Else-if chains, switches and loops.
#include "ir/src/fail.hpp"

#include <kiln/frontend/control.hpp>

#include <set>

namespace kiln {

struct Branch::Chain {
  /// Each `if` stands in the second block of the one before.
  std::vector<ir::Value> owners;
  bool has_else = false;

  void require_open(Location at) const {
    if (has_else) {
      fail(ErrorKind::InvalidKernel, at,
           "this branch already has its else_; put every other side before that one");
    }
  }
};

Branch::Branch(const ir::Value& owner) : chain_(std::make_shared<Chain>(Chain{{owner}})) {}

ir::Value Branch::append_if(const ir::Builder& builder, const detail::Term& condition) {
  return builder.append(ir::Op::If, {condition.expand(builder, boolean)}, condition.location());
}

ir::Value Branch::append_else_if(const detail::Term& condition) const {
  const Location at = condition.location();
  chain_->require_open(at);
  const ir::Builder builder = chain_->owners.front().builder();
  const ir::Value holds = condition.expand(builder, boolean);
  for (const ir::Value& owner : chain_->owners) {
    builder.enter_else(owner, holds, at);
  }
  return chain_->owners.emplace_back(append_if(builder, {holds, at}));
}

void Branch::enter_else(Location at) const {
  chain_->require_open(at);
  for (const ir::Value& owner : chain_->owners) {
    owner.builder().enter(owner, 1);
  }
  chain_->has_else = true;
}

void Branch::leave_else() const {
  // After an else-if, the newest `if` is the one whose second block is not open.
  const std::size_t open = chain_->owners.size() - (chain_->has_else ? 0 : 1);
  for (std::size_t i = open; i-- > 0;) {
    chain_->owners[i].builder().leave(chain_->owners[i]);
  }
}

struct Switch::Cases {
  ir::Value value;
  std::set<std::int64_t> labels{};
  bool has_default = false;

  void require_open(Location at) const {
    if (has_default) {
      fail(ErrorKind::InvalidKernel, at,
           "this switch already has its default_; put every case before that one");
    }
  }

  [[nodiscard]] ir::Value is_among(const auto& some, Location at) const {
    const ir::Builder builder = value.builder();
    ir::Value found = builder.constant(false, at);
    for (const std::int64_t label : some) {
      found = builder.append(ir::Op::Or,
                             {found, detail::apply(ir::Op::Equal, {{value, at}, {label, at}})}, at);
    }
    return found;
  }
};

Switch::Switch(const ir::Value& value) : cases_(std::make_shared<Cases>(Cases{value})) {}

// The cases are branches in a row, so that there can be any number of them. NVRTC sees the switch.
ir::Value Switch::append_case(const std::vector<std::int64_t>& labels, Location at) const {
  cases_->require_open(at);
  for (const std::int64_t label : labels) {
    if (!cases_->labels.insert(label).second) {
      fail(ErrorKind::InvalidKernel, at, "this switch has two cases for {}; drop one", label);
    }
  }
  return cases_->value.builder().append(ir::Op::If, {cases_->is_among(labels, at)}, at);
}

ir::Value Switch::append_default(Location at) const {
  cases_->require_open(at);
  cases_->has_default = true;
  const ir::Builder builder = cases_->value.builder();
  const ir::Value is_taken = cases_->is_among(cases_->labels, at);
  return builder.append(ir::Op::If, {builder.append(ir::Op::Not, {is_taken}, at)}, at);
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
    fail(ErrorKind::InvalidKernel, at, "a loop with a step of 0 never ends");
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
