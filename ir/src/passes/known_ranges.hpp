// What a walk over a kernel knows of its integers, given the conditions that hold where it stands.
#pragma once

#include "ir/src/passes/intervals.hpp"

#include <optional>
#include <set>

namespace kiln::detail {

/// A tensor's `len`, or the `shape` of one of its axes.
struct Extent {
  ValueId tensor;
  std::optional<std::int64_t> axis{};

  friend auto operator<=>(const Extent&, const Extent&) = default;
};

class KnownRanges {
public:
  explicit KnownRanges(const Function& function)
      : function_(function), intervals_(function.instructions.size()) {}

  /// By `index_of`.
  [[nodiscard]] std::span<const Interval> intervals() const { return intervals_; }
  [[nodiscard]] Interval operator[](ValueId id) const { return intervals_[index_of(id)]; }
  /// Whether 0 <= value < extent.
  [[nodiscard]] bool is_inside(ValueId value, const Extent& extent) const;

  void define(ValueId id, Interval interval) { intervals_[index_of(id)] = interval; }
  /// For the rest of the block, `is_inside` takes 0 <= value < length to hold. No interval does.
  void assume_inside(ValueId value, ValueId length);

  /// Calls `visit(id)` for every instruction in and under `block`, in the order of the text. The
  /// visitor defines each integer.
  template <class Visit> void walk(const Block& block, const Visit& visit) {
    for (const ValueId id : block) {
      visit(id);
      const Instruction& owner = function_[id];
      for (std::size_t i = 0; i < owner.blocks.size(); ++i) {
        const std::size_t outer = changes_.size();
        enter(id, i);
        walk(owner.blocks[i], visit);
        forget_since(outer);
      }
      step_past(owner);
    }
  }

private:
  enum class Truth : std::uint8_t { False, True };
  enum class Comparison : std::uint8_t { LessEqual, Less };

  /// A value is less than an extent.
  struct Limit {
    ValueId value;
    Extent extent;
    /// Whether it is also taken not to be negative.
    bool is_assumed = false;

    friend auto operator<=>(const Limit&, const Limit&) = default;
  };

  /// What undoes the knowledge that a condition gave.
  struct Change {
    ValueId value;
    Interval before;
    std::optional<Limit> new_limit;
  };

  void enter(ValueId owner, std::size_t block);
  /// After a branch that jumps away, its condition is false.
  void step_past(const Instruction& owner);
  void assume(ValueId id, Truth truth, int depth);
  void assume_order(ValueId low, Comparison comparison, ValueId high);
  void narrow(ValueId value, Interval bounds, std::optional<Extent> extent = {});
  void add_limit(const Limit& limit);
  void forget_since(std::size_t count);
  /// What a cast that loses nothing was made from.
  [[nodiscard]] std::optional<ValueId> source_of(ValueId id) const;
  /// An extent that the value cannot exceed.
  [[nodiscard]] std::optional<Extent> extent_over(ValueId id) const;

  const Function& function_;
  std::vector<Interval> intervals_;
  std::set<Limit> limits_;
  std::vector<Change> changes_;
};

} // namespace kiln::detail
