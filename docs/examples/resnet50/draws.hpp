// Seeded numbers that stand in for a checkpoint and for images. draws.py gives the same ones.
#pragma once

#include <cstdint>
#include <vector>

namespace resnet {

class Draws {
public:
  /// The next list. Each of its values is a hash of the list's number and its own position.
  std::vector<float> uniform(std::int64_t count, double low, double high) {
    const std::uint64_t first = ++lists_ << 32;
    std::vector<float> values(count);
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<float>(low + ((high - low) * fraction(first + i)));
    }
    return values;
  }

private:
  /// SplitMix64's output for that position, as a number in [0, 1).
  static double fraction(std::uint64_t position) {
    std::uint64_t bits = position * 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return static_cast<double>(bits >> 40) * 0x1p-24;
  }

  std::uint64_t lists_ = 0;
};

} // namespace resnet
