// In a kernel: a running total whose rounding error does not grow with the number of its terms.
#pragma once

#include <kiln/frontend/scope.hpp>
#include <kiln/frontend/structs.hpp>

#include <deque>

namespace kiln::detail {

/// A level takes 64 terms, which in f32 leave an error of about 1e-6 if they all round one way.
inline constexpr int cascade_digit_bits = 6;

/// The levels that a Cascade needs for so many terms.
inline int cascade_levels(std::int64_t terms) {
  // The highest level may take so many times as much, which spares many plans a second level.
  constexpr std::int64_t highest_level_share = 2;
  constexpr int most_levels = 6; // The count of terms has no room for more.
  int levels = 1;
  while (levels < most_levels && terms > highest_level_share << (levels * cascade_digit_bits)) {
    ++levels;
  }
  return levels;
}

/// What a general kernel's levels are chosen for, since they cannot depend on a length. Each of its
/// many units has fewer terms in any tensor that fits in memory.
inline constexpr std::int64_t most_general_terms = 1 << 19;

/// Each level takes a few dozen terms, and then becomes one term of the level above. With one
/// level, it is a plain variable.
template <class T> class Cascade {
public:
  Cascade(const Scope& s, Monoid<T> monoid, int levels)
      : s_(s), monoid_(std::move(monoid)), terms_(s.constant(0, u32)) {
    while (std::ssize(levels_) < levels) {
      levels_.emplace_back(monoid_.identity);
    }
  }

  void add(const T& term) {
    levels_[0].set(monoid_.combine(levels_[0].get(), term));
    if (levels_.size() > 1) {
      terms_ += 1;
      carry(0);
    }
  }

  /// The total so far.
  [[nodiscard]] T get() const { return total_below(levels_.size()); }

  /// The total, after the last term. It skips the higher levels if no term has reached them.
  [[nodiscard]] T finish() {
    if (levels_.size() > 1) {
      s_.if_(terms_ >> cascade_digit_bits != 0, [&] { levels_[0].set(get()); });
    }
    return levels_[0].get();
  }

private:
  [[nodiscard]] T total_below(std::size_t level) const {
    const T highest = levels_[level - 1].get();
    return level == 1 ? highest : monoid_.combine(highest, total_below(level - 1));
  }

  /// Empties that level into the next if it is full.
  void carry(std::size_t level) {
    if (level + 1 == levels_.size()) {
      return;
    }
    const std::uint32_t digits = (1U << ((level + 1) * cascade_digit_bits)) - 1;
    s_.if_((terms_ & digits) == 0, [&] {
      const T above = levels_[level + 1].get();
      levels_[level + 1].set(monoid_.combine(above, levels_[level].get()));
      levels_[level].set(monoid_.identity);
      if (level + 2 == levels_.size()) {
        terms_ = digits + 1; // So that the count never wraps.
      }
      carry(level + 1);
    });
  }

  const Scope& s_;
  Monoid<T> monoid_;
  /// The count of terms has a digit for each level but the highest.
  Var<Int> terms_;
  /// The lowest comes first.
  std::deque<StructVar<T>> levels_;
};

} // namespace kiln::detail
