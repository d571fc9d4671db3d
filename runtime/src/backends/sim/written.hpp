// Which bytes of some memory have been given a value.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace kiln::detail::sim {

/// Which bytes of some memory have been written. It takes a bit for each byte, but only while the
/// memory is partly written.
class Written {
public:
  /// None of the memory is written yet.
  explicit Written(std::span<const std::byte> memory) : memory_(memory), missing_(memory.size()) {}

  [[nodiscard]] std::span<const std::byte> memory() const { return memory_; }
  [[nodiscard]] bool is_complete() const { return missing_ == 0; }
  [[nodiscard]] bool has(std::span<const std::byte> bytes) const;

  void add(std::span<const std::byte> bytes);
  void clear();

private:
  /// Calls `visit(position of a word, its bits that stand for some of the bytes)`.
  template <class Visit> void for_each_word(std::span<const std::byte> bytes, Visit visit) const;

  std::span<const std::byte> memory_;
  std::size_t missing_;
  std::vector<std::uint64_t> words_;
};

} // namespace kiln::detail::sim
