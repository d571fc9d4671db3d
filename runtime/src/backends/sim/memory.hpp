// The arrays of one space, with what the simulator knows about their bytes.
#pragma once

#include "runtime/src/backends/sim/code.hpp"
#include "runtime/src/backends/sim/written.hpp"

#include <kiln/runtime/tensor.hpp>

namespace kiln::detail::sim {

/// The memory between the elements of a pitched or sliced view.
class Gaps {
public:
  Gaps() = default;
  /// Finds no gaps in a view whose axes interleave.
  explicit Gaps(const Tensor& view);

  /// `offset` counts vectors from the view's lowest.
  [[nodiscard]] bool contains(std::int64_t offset) const;

private:
  /// The stride in vectors and the extent of each axis, from the largest stride down.
  std::vector<std::pair<std::int64_t, std::int64_t>> axes_;
};

/// Memory that a kernel subscripts, with the vectors that it may reach: [begin, end).
struct Extent {
  std::byte* data;
  std::int64_t begin;
  std::int64_t end;
  /// The record of written bytes, which may cover more than these vectors.
  Written* written;
  /// For a tensor, the vectors in the range that are not its own.
  Gaps gaps{};
};

struct Array : Extent {
  ValueId declaration{};
  std::int64_t vector_bytes = 0;
  /// Null if nothing can race on the array. Arrays that overlap have the same one.
  Shadow* shadow = nullptr;
  /// The shadow's cells for vector i are the `cells` from `first_cell + i * cells`.
  std::int64_t first_cell = 0;
  std::int64_t cells = 0;

  [[nodiscard]] std::span<std::byte> vector(std::int64_t index) const {
    return {data + (index * vector_bytes), static_cast<std::size_t>(vector_bytes)};
  }
};

class Memory {
public:
  /// The tensors of a launch.
  Memory(const Code& code, std::span<const Extent> tensors);
  /// The shared arrays of one cube, or the local arrays of one unit.
  Memory(const Code& code, Space space);

  /// By `Slot::place`.
  const Array& operator[](std::size_t place) const { return arrays_[place]; }

  /// Hands the arrays to a cube that starts after `time`.
  void clear(Time time);

private:
  void add(const Code& code, ValueId declaration, const Extent& extent);
  void add_shadows(const Code& code);
  void add_shadow(const Code& code, std::span<Array* const> overlapping);

  std::vector<Array> arrays_;
  std::vector<std::byte> bytes_;
  std::vector<std::unique_ptr<Written>> written_;
  std::vector<std::unique_ptr<Shadow>> shadows_;
};

} // namespace kiln::detail::sim
