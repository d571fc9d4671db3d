// Reads and writes the elements of a box, by their coordinates in it.
#pragma once

#include "frontend/src/tile/holders.hpp"

#include <kiln/frontend/tile_memory.hpp>

namespace kiln::detail {

class BoxAccess {
public:
  /// Throws unless the box suits the memory.
  BoxAccess(const Holders& holders, const TileMemory& memory, const Box& box);

  [[nodiscard]] StorageType dtype() const { return memory_.array.type().dtype; }
  [[nodiscard]] const std::vector<Int>& corner() const { return corner_; }
  /// The neighbours in a row that are sure to be aligned, and all inside or all outside.
  [[nodiscard]] int lanes() const { return lanes_; }
  /// The same box with no vectors, whose code is the same for every alignment.
  [[nodiscard]] BoxAccess by_element() const {
    BoxAccess single = *this;
    single.lanes_ = 1;
    return single;
  }
  [[nodiscard]] LaunchForm::TensorForm form() const;
  /// Whether TMA can take the box, or any part of it that starts at a whole 16 bytes.
  [[nodiscard]] bool suits_tma() const;

  /// `count` neighbours in a row, with `fill` for each that is outside, or all unless `is_wanted`.
  [[nodiscard]] Number read(const Int& row, const Int& column, int count, const Bool& is_wanted,
                            const Number& fill) const;
  /// Stores each lane of a run that is inside.
  void write(const Int& row, const Int& column, const Number& run, const Bool& is_wanted) const;
  /// Updates each such lane with an atomic.
  void update(Op op, const Int& row, const Int& column, const Number& run,
              const Bool& is_wanted) const;
  /// Starts to copy one vector of at most `lanes()` to shared memory, with zeros if it is outside.
  void copy_async(const AnyPlace& to, const Int& row, const Int& column, const Bool& is_wanted,
                  CacheHint hint) const;

private:
  [[nodiscard]] std::vector<Int> coords_of(const Int& row, const Int& column) const;
  [[nodiscard]] Bool is_inside(const std::vector<Int>& coords, const Bool& is_wanted) const;
  /// The element at these coordinates, which are inside.
  [[nodiscard]] Element element(const std::vector<Int>& coords) const;
  [[nodiscard]] Int subscript(const std::vector<Int>& coords) const;

  const Holders& holders_;
  TileMemory memory_;
  std::vector<Int> corner_;
  /// The first of the box's axes, among the memory's, and the bounds from there on.
  std::size_t first_axis_ = 0;
  std::vector<Int> ends_;
  int lanes_ = 1;
};

} // namespace kiln::detail
