// For passes that find that one value can stand for another.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

class Replacements {
public:
  explicit Replacements(const Function& function) : values_(function.instructions.size()) {
    for (std::size_t i = 0; i < values_.size(); ++i) {
      values_[i] = static_cast<ValueId>(i);
    }
  }

  /// `kept` is not itself replaced.
  void add(ValueId dropped, ValueId kept) { values_[index_of(dropped)] = kept; }

  void apply(Instruction& user) const {
    for (ValueId& operand : user.operands) {
      operand = values_[index_of(operand)];
    }
  }

private:
  std::vector<ValueId> values_;
};

} // namespace kiln::detail
