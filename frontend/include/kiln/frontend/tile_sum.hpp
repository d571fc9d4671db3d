// The tile multiply: products of tiles on the tensor cores, added up in registers.
#pragma once

#include <kiln/frontend/strided_tile.hpp>

#include <functional>
#include <vector>

namespace kiln {

/// The units that hold a TileSum. All of them must reach each of its functions.
enum class TileTeam : std::uint8_t {
  Plane,     ///< With `mma`. Its rows and its columns are multiples of 16.
  Warpgroup, ///< With `wgmma`. Its rows are a multiple of 64, and its columns of 8, up to 256.
};

/// What a unit holds of two factors, for 32 bytes of k. There is one value for each 16 rows of a
/// tile, which is a vector of 16 bytes in the tile's dtype.
struct TileFragments {
  std::vector<Number> a;
  std::vector<Number> b;
};

/// A matrix of f32 or i32. It starts with no values.
class KILN_API TileSum {
public:
  /// A plane and a warpgroup hold their sums alike: in blocks of this size, a vector for each.
  static constexpr int block_rows = 16;
  static constexpr int block_columns = 8;

  /// Is given neighbours in a row, and the coordinates of the first in the sum.
  template <class Result>
  using RunFunction = std::function<Result(const Number& run, const Int& row, const Int& column)>;

  TileSum(const Scope& s, TileTeam team, StorageType dtype, int rows, int columns,
          Location at = Location::current());

  /// A sum in arrays that exist already, each as a `WgmmaSum` describes. There is one for each 16
  /// rows of a plane, or each 64 of a warpgroup.
  TileSum(TileTeam team, std::vector<Local<Number>> bands);

  void expand_clear(Scope& s, Location at = Location::current()) const;

  /// Adds the product of `a`, which is [rows, k], and `b`, which is [columns, k]. Where `adds` is
  /// false, it overwrites. k is a multiple of 32 bytes. A warpgroup only starts the work.
  void expand_multiply(Scope& s, const StridedTile& a, const StridedTile& b,
                       Operand<Kind::Bool> adds = true, Location at = Location::current()) const;

  /// Adds a product whose `a` is in registers, which must keep their values until the wait. For
  /// each 32 bytes of k, it has one fragment for each 16 rows that the unit's plane holds. `b` may
  /// be deeper.
  void expand_multiply(Scope& s, const std::vector<Number>& a, const StridedTile& b,
                       Operand<Kind::Bool> adds = true, Location at = Location::current()) const;

  /// A plane's multiply in two halves, so that it can load one step while it multiplies the last.
  /// This gives the unit's fragments of two such tiles, whose k is 32 bytes.
  [[nodiscard]] TileFragments expand_load_factors(Scope& s, const StridedTile& a,
                                                  const StridedTile& b,
                                                  Location at = Location::current()) const;
  /// Adds the product of those fragments.
  void expand_multiply(Scope& s, const TileFragments& fragments,
                       Location at = Location::current()) const;

  /// Waits for all but the team's newest `pending` multiplies. Their tiles are then free. Only with
  /// none of its own pending can the sum be read.
  void expand_wait(Scope& s, int pending = 0, Location at = Location::current()) const;

  /// Adds another sum of the same team, dtype and shape, which has no multiply pending.
  void expand_add(Scope& s, const TileSum& other, Location at = Location::current()) const;

  /// Calls `visit` for each pair that the unit holds.
  void expand_for_each(Scope& s, const RunFunction<void>& visit,
                       Location at = Location::current()) const;

  /// Visits runs that are longer than a pair, which make wider stores: the units `finish` their
  /// pairs, trade them, and `visit` runs of 2, 4 or 8 `lanes`. Four such runs must divide the
  /// columns. `finish` may be empty.
  void expand_for_each(Scope& s, int lanes, const RunFunction<Number>& finish,
                       const RunFunction<void>& visit, Location at = Location::current()) const;

  /// Fills a row-major tile with as many of the columns from `first_column` as it has, cast to its
  /// dtype after `finish`. Its vectors have 2, 4 or 8 lanes.
  void expand_store(Scope& s, const StridedTile& to, int first_column = 0,
                    const RunFunction<Number>& finish = {},
                    Location at = Location::current()) const;

private:
  /// The first of the 16 rows of a band that the unit's plane holds.
  [[nodiscard]] Int first_row(Scope& s, std::size_t band) const;
  /// The unit's two pairs among the 8 columns of each of some blocks, the upper first.
  [[nodiscard]] std::vector<Number> finished_pairs(Scope& s, std::size_t band, int left, int width,
                                                   const RunFunction<Number>& finish,
                                                   Location at) const;
  void visit_runs(Scope& s, int left, int width, int lanes, const RunFunction<Number>& finish,
                  const RunFunction<void>& visit, Location at) const;
  void check_factors(const StridedTile& a, const StridedTile& b, Location at) const;

  TileTeam team_;
  int rows_;
  int columns_;
  /// The accumulator's registers: an array for each 16 rows of a plane, or each 64 of a warpgroup.
  std::vector<Local<Number>> bands_;
};

} // namespace kiln
