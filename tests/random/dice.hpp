// Random choices that are the same with every compiler and standard library.
#pragma once

#include <kiln/ir/scalar.hpp>

#include <initializer_list>
#include <iterator>
#include <random>

namespace kiln::test {

/// Callers roll once in a statement or within braces, since C++ fixes no order for arguments.
class Dice {
public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  /// From 0 to `count - 1`.
  int below(std::integral auto count) {
    return static_cast<int>(engine_() % static_cast<std::uint64_t>(count));
  }
  bool one_in(int count) { return below(count) == 0; }

  template <class Range> auto pick(const Range& choices) {
    return *std::next(std::begin(choices), below(std::size(choices)));
  }
  template <class T> T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  /// A third are edge values, a third small numbers and a third any bits. An index fits 32 bits.
  Scalar scalar(StorageType dtype);

private:
  std::uint64_t edge_of_integers(int width);
  Scalar edge_of_floats(StorageType dtype);

  std::mt19937_64 engine_;
};

} // namespace kiln::test
