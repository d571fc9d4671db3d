// The order in which cubes take blocks of queries, and in which each block takes its keys.
#pragma once

#include "kernels/src/attention/block_lists.hpp"

namespace kiln::detail::attention {

/// A kernel's parameter: the slots of one launch, and the order in which its cubes take them.
struct Schedule {
  Int batch;
  Int heads;
  Int first_slot;
  Int slots;
  Int rounds;
  /// With 0, the slots are taken in pairs.
  Int heads_together;
  std::optional<In<Int>> lists;

  /// Calls `body(batch, head, slot)` for the cube's share. The slots count from `first_slot`.
  void for_each_slot(Scope& s,
                     const std::function<void(const Int&, const Int&, const Int&)>& body) const;
};

/// Calls `launch` as often as the lists of a mask need, which is once if there is no mask.
void for_each_launch(const Stream& stream, const Plan& plan, const Problem& problem,
                     std::int64_t heads,
                     const std::function<void(Grid, const Parameter<Schedule>::Argument&)>& launch);

/// The blocks of keys that a block of queries goes through. There is at least one. They go
/// backwards from the last key that it sees. So none lies past the sequence's end, and a causal
/// block's diagonal lies in its first step.
class KeySteps {
public:
  /// `place` is the batch, the head and the slot. Each block starts a multiple of `alignment` keys
  /// before the sequence's end.
  KeySteps(const Visibility& visibility, const Schedule& schedule, const QueryRows& rows,
           std::array<Int, 3> place, int keys, int alignment = 1);

  [[nodiscard]] Int count() const;
  /// Only the last step's may be negative.
  [[nodiscard]] Int first_key(const Int& step) const;
  [[nodiscard]] Bool is_cut(const Int& step) const;

private:
  [[nodiscard]] Int list_entry(const Int& position) const;

  const Visibility& visibility_;
  const std::optional<In<Int>>& lists_;
  const QueryRows& rows_;
  std::array<Int, 3> place_;
  int keys_;
  KeyRange range_;
};

} // namespace kiln::detail::attention
