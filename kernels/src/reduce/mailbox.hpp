// Passes one number from each cube to the cube that adds them up, within one kernel.
//
// A letter is a word that holds 32 bits of the number and a bit that says it has come. So the
// number and its flag arrive together, and nobody pays for a fence or a counter.
#pragma once

#include <kiln/frontend/scope.hpp>

namespace kiln::detail {

enum class Delivery : std::uint8_t {
  /// Only the number passes.
  Relaxed,
  /// Besides, what the sender's cube did before the post happens before what follows the take.
  Ordered,
};

class Mailbox {
public:
  /// The u64 words that `cubes` cubes need for numbers of `dtype`, of 32 or 64 bits.
  static std::int64_t words_for(std::int64_t cubes, StorageType dtype);

  /// `words` starts as zeros, and is zeros again once every number has been taken.
  Mailbox(Scope& s, const Out<Int>& words, StorageType dtype, Delivery delivery)
      : s_(s), words_(words), dtype_(dtype), is_ordered_(delivery == Delivery::Ordered) {}

  void post(const Int& cube, const Number& value) const;
  /// Waits for a cube's number. Only the grid's last cube may call it: the others are started
  /// before it and wait for nothing, so it never holds a place that they need.
  [[nodiscard]] Number take(const Int& cube) const;

private:
  [[nodiscard]] Int take_half(const Int& word) const;

  Scope& s_;
  Out<Int> words_;
  StorageType dtype_;
  bool is_ordered_;
};

} // namespace kiln::detail
