// Copies of a problem's operands. Calls that take them in turn read from memory, as a program's
// calls mostly do, where calls on one set would read from the cache and favour other plans.
#pragma once

#include "runtime/src/tune/recorded_plan.hpp"
#include "runtime/src/tune/replica.hpp"

#include <map>

namespace kiln::detail {

class Rotation {
public:
  /// Makes enough sets to fill the device's cache twice, but at most `most_sets`. The operands
  /// themselves are one of them.
  Rotation(const Stream& stream, std::span<const Tensor> operands, std::size_t most_sets);

  [[nodiscard]] std::size_t sets() const { return copies_.size(); }
  /// Gives the tensors of that call's set.
  [[nodiscard]] RecordedPlan::Substitute for_call(std::size_t call) const;

private:
  /// The first is empty.
  std::vector<std::map<const Storage*, Replica>> copies_;
};

} // namespace kiln::detail
