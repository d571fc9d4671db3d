// In a kernel: a running total whose rounding error does not grow with the number of its terms.
#pragma once

#include <kiln/frontend/scope.hpp>
#include <kiln/frontend/structs.hpp>

#include <deque>
#include <functional>

namespace kiln::detail {

/// The levels that a Cascade needs for so many terms.
int cascade_levels(std::int64_t terms);

/// Those of a general plan, which cannot depend on a length. They serve 2^19 terms in each unit,
/// which its many units do not reach in a tensor that fits in memory.
inline constexpr int general_cascade_levels = 3;

/// Each level takes a few dozen terms, and then becomes one term of the level above. With one
/// level, it is a plain variable for each field.
class Cascade {
public:
  using Combine = std::function<Fields(const Fields& earlier, const Fields& later)>;

  Cascade(const Scope& s, Fields identity, Combine combine, int levels);

  void add(const Fields& term);
  [[nodiscard]] Fields get() const;
  /// Leaves it with one level, which holds the whole total.
  void collapse();
  /// Only with one level.
  void set(const Fields& total) { assign(0, total); }

private:
  [[nodiscard]] Fields read(std::size_t level) const;
  void assign(std::size_t level, const Fields& fields);
  /// Empties that level into the next if it is full.
  void carry(std::size_t level);

  const Scope& s_;
  Fields identity_;
  Combine combine_;
  /// The lowest comes first.
  std::deque<std::deque<Var<Number>>> levels_;
  /// Has a digit for the terms in each level but the highest.
  Var<Int> terms_;
};

} // namespace kiln::detail
