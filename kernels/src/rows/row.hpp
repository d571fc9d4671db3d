// In a kernel: one row of an input and its output, which a team loads and stores a batch at a time.
#pragma once

#include "kernels/src/map/fusion.hpp"
#include "kernels/src/rows/tiling.hpp"

#include <kiln/frontend/language.hpp>
#include <kiln/frontend/parameters.hpp>

#include <llvm/ADT/STLFunctionalExtras.h>

#include <vector>

namespace kiln::detail::rows {

struct PlainAccess {
  In<Number> x;
  Out<Number> y;
};

/// Along memory, a row's elements have consecutive positions. Across it, the rows are interleaved.
struct FusedAccess {
  FusedLoad load;
  FusedStore store;
};

/// How the kernel reaches its input and its output, at one vector size. It has one of the two.
struct RowAccess {
  std::optional<PlainAccess> plain;
  std::optional<FusedAccess> fused;

  [[nodiscard]] Number load(const Scope& s, const Int& subscript) const;
  void store(const Scope& s, const Int& subscript, const Number& value) const;
};

/// A kernel's parameter: all the rows, as a RowLayout has them.
struct Rows {
  RowAccess vectors;
  /// With ragged rows: the access to single elements, for the vectors that a row's ends cut.
  std::optional<RowAccess> ragged;
  /// The extents of a row's axes and of the others, without the outermost of each.
  std::vector<Divisor> row_extents;
  std::vector<Divisor> batch_extents;
  Int count;
  /// In elements.
  Int length;
  Int tiles;
  Tiling tiling;
  /// The input's dtype and vector size.
  StorageType dtype;
  int lanes;
};

ArgumentFor<Rows> rows_argument(const RowProblem& problem, const RowLayout& layout,
                                const Tiling& tiling);

/// A row is a run of batches, which a team's planes take in turn. The members in a plane take a
/// batch's vectors in turn.
class Row {
public:
  /// The team's row, among those of the `group`th cubeful. Past the last row, it is empty.
  /// It also gives the kernel its tiling's residency.
  Row(const Scope& s, const Rows& rows, const Team& team, const Int& group);

  /// The number of this plane's batch, in one stage of a tile.
  [[nodiscard]] Int batch_of(const Int& tile, const Int& stage) const;
  /// The same in a tile of one stage.
  [[nodiscard]] Int batch_of(const Int& tile) const;
  /// Where this unit's `k`th vector of a batch is, in the row.
  [[nodiscard]] Int position(const Int& batch, int k) const;
  [[nodiscard]] Int position(const Int& batch, const Int& k) const;
  /// Whether all of the vector there is in the row.
  [[nodiscard]] Bool contains(const Int& position) const;

  /// This unit's vectors of a batch, in their `kept_dtype`. What lies outside the row is `padding`.
  [[nodiscard]] std::vector<Number> load(const Int& batch, Scalar padding) const;
  /// The same for one vector.
  [[nodiscard]] Number load_at(const Int& position, Scalar padding) const;
  /// Writes what lies inside the row of this unit's vectors of a batch. The `k`th is `vector(k)`.
  void store(const Int& batch, llvm::function_ref<Number(int k)> vector) const;
  /// The same for one vector.
  void store_at(const Int& position, const Number& value) const;

  /// With no test of the position, for a row whose elements are neighbours in memory.
  [[nodiscard]] Number load_neighbour(const Int& position) const;
  void store_neighbour(const Int& position, const Number& value) const;

private:
  enum class Side : std::uint8_t { Input, Output };

  /// For each position, a vector of each of a fused function's tensors and scalars.
  using Operands = std::vector<std::vector<Number>>;

  [[nodiscard]] Operands read_each(Side side, const std::vector<Int>& positions) const;
  [[nodiscard]] Int subscript(Side side, const Int& position) const;
  [[nodiscard]] std::vector<Int> positions_of(const Int& batch) const;
  void store_with(const Int& position, const Number& value,
                  const std::vector<Number>& extras) const;
  [[nodiscard]] std::vector<Number> load_each(const std::vector<Int>& positions,
                                              Scalar padding) const;
  [[nodiscard]] Bool is_cut(const Int& position) const;
  [[nodiscard]] Number load_cut(const RowAccess& elements, const Int& position,
                                const Number& padding) const;
  void store_cut(const RowAccess& elements, const Int& position, const Number& value) const;

  const Scope& s_;
  const Rows& rows_;
  const Team& team_;
  Team plane_;
  /// The elements from one position to the next.
  int step_;
  Int index_;
  Int length_;
  /// The lane of its first vector in which a ragged row starts.
  Int phase_;
};

/// Shared memory for a tile. A unit fetches only what it kept, so it needs no barrier.
class TileCache {
public:
  TileCache(const Scope& s, const Rows& rows);

  void keep(const Int& stage, const std::vector<Number>& batch) const;
  [[nodiscard]] std::vector<Number> fetch(const Int& stage) const;
  /// Its `k`th vector.
  [[nodiscard]] Number fetch(const Int& stage, const Int& k) const {
    return tile_[{stage, k, unit_}];
  }

private:
  int vectors_;
  Int unit_;
  View<Number> tile_;
};

} // namespace kiln::detail::rows
