// A unit reads vectors of 16 bytes, which lie along k or across it.
#include "frontend/src/tile/unit_products.hpp"

#include "frontend/src/tile/shared_tile.hpp"
#include "ir/src/ops/geometry.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/fragments.hpp>
#include <kiln/frontend/vectors.hpp>

#include <numeric>

namespace kiln::detail {
namespace {

/// Shared memory serves vectors at twice the rate where neighbouring units read the same one. So
/// the axis of which a unit reads more takes the groups of four, and the other the units in each.
constexpr Digit groups_of_four{8, 4};
constexpr Digit units_in_group{4, 1};

bool lies_along_k(const SharedTile& factor) {
  return factor.memory().format().order == MatrixOrder::RowMajor;
}

/// The coordinate in a register, as `Holders::clamped` gives it.
SplitCoordinate split(const Holders& holders, const AxisLayout& axis, int position, int lanes = 1) {
  return axis.is_padded() ? SplitCoordinate(holders.clamped(axis, position, lanes))
                          : SplitCoordinate(holders.coordinate(axis, 0), axis.offset_of(position));
}

/// What a unit needs of one factor for some consecutive k.
class FactorSlice {
public:
  /// `axis` lays out the factor's rows. `depth` is at most a vector's length, and divides `k`.
  FactorSlice(const Holders& holders, const SharedTile& factor, const AxisLayout& axis,
              SplitCoordinate k, int depth, StorageType dtype)
      : holders_(holders), memory_(factor.memory()), axis_(axis), k_(std::move(k)), depth_(depth),
        dtype_(dtype), is_along_k_(lies_along_k(factor)) {}

  /// The element for a register, at the `step`th k. The first use of a vector reads it.
  Number at(int position, int step) {
    const int lanes = is_along_k_ ? depth_ : axis_.run();
    const std::pair start =
        is_along_k_ ? std::pair{position, 0} : std::pair{position - (position % lanes), step};
    auto found = vectors_.find(start);
    if (found == vectors_.end()) {
      const SplitCoordinate row = split(holders_, axis_, start.first, is_along_k_ ? 1 : lanes);
      const Number vector =
          is_along_k_ ? read_shared(memory_, row, k_, lanes)
                      : read_shared(memory_.transposed(), {k_.base, k_.offset + step}, row, lanes);
      found = vectors_.emplace(start, cast(vector, dtype_)).first;
    }
    return lane(found->second, is_along_k_ ? step : position % lanes);
  }

private:
  const Holders& holders_;
  const StridedTile& memory_;
  const AxisLayout& axis_;
  SplitCoordinate k_;
  int depth_;
  StorageType dtype_;
  bool is_along_k_;
  std::map<std::pair<int, int>, Number> vectors_;
};

/// The `i`th band and block, going down and up the bands in turn. So each product shares a factor
/// with the one before, which the assembler then need not read again.
std::pair<int, int> to_and_fro(int i, int bands) {
  const int block = i / bands;
  return {block % 2 == 0 ? i % bands : bands - 1 - (i % bands), block};
}

/// Adds one k to a unit's four sums in a block.
void add_block(const Local<Number>& sums, int band, int block, FactorSlice& a, FactorSlice& b,
               int step) {
  const Number old = sums[block];
  std::vector<Number> totals;
  totals.reserve(4);
  for (int i = 0; i < 4; ++i) {
    totals.push_back(
        dot(a.at((2 * band) + (i / 2), step), b.at((2 * block) + (i % 2), step), lane(old, i)));
  }
  sums[block] = join(totals);
}

/// A unit's k in one of four rounds over 16. The tensor cores pair the factors' elements by unit,
/// so any order will do. With this one, no two units of half a plane meet in a bank, whichever way
/// a factor lies.
Int spread_k(const Int& unit, int round) {
  return (((unit & 1) * 3) + ((unit >> 1) * 12)) ^ ((round % 2) + (round / 2 * 4));
}

Number read_each(const SharedTile& factor, const SplitCoordinate& row,
                 std::span<const SplitCoordinate> ks) {
  std::vector<Number> elements;
  for (const SplitCoordinate& k : ks) {
    elements.push_back(read_shared(factor.memory(), row, k, 1));
  }
  return join(elements);
}

/// One block of 16 by 8. Before sm_90, an instruction takes 8 rows and one element of each unit.
Number add_f64_block(const Scope& s, const Number& upper, const Number& lower, const Number& b,
                     const Number& sum) {
  constexpr int first_with_16_rows = 90;
  if (s.target().architecture >= first_with_16_rows) {
    std::vector<Number> a;
    for (int i = 0; i < b.vector_size(); ++i) {
      a.push_back(lane(upper, i));
      a.push_back(lane(lower, i));
    }
    return mma(join(a), b, sum);
  }
  std::vector<Number> halves{lane_slice(sum, 0, 2), lane_slice(sum, 2, 4)};
  for (int i = 0; i < 2 * b.vector_size(); ++i) {
    halves.push_back(mma(lane(i % 2 == 0 ? upper : lower, i / 2), lane(b, i / 2), halves[i]));
  }
  return join({halves.end()[-2], halves.back()});
}

} // namespace

TileLayout layout_for_units(const SumRegisters& sum, const ProductForm& form) {
  const int lanes = static_cast<int>(widest_access / size_of(sum.dtype));
  const auto axis = [&](int extent, int each, Digit units, MatrixOrder order, int least_run,
                        Digit planes) {
    const int registers = each / units.size;
    const int run = order == MatrixOrder::RowMajor ? least_run : std::gcd(registers, lanes);
    return AxisLayout(extent, {{run}, units, {registers / run}, planes});
  };
  const bool is_flat = sum.columns_each % (groups_of_four.size * lanes) == 0 &&
                       (form.b == MatrixOrder::ColumnMajor || sum.rows_each == TileSum::block_rows);
  return {axis(sum.shape.rows, sum.rows_each, is_flat ? units_in_group : groups_of_four, form.a, 1,
               sum.down),
          axis(sum.shape.columns, sum.columns_each, is_flat ? groups_of_four : units_in_group,
               form.b, 2, sum.across)};
}

void add_by_fma(const Holders& holders, const SumRegisters& sum, const SharedTile& a,
                const SharedTile& b) {
  const TileLayout layout = sum.layout();
  const int bands = layout.rows.registers() / 2;
  const int blocks = layout.columns.registers() / 2;
  const int depth = std::min(a.memory().vector_size(), b.memory().vector_size());
  // A longer lap takes longer to compile, and gains only where the reads of `b` all come first.
  const int unrolled_k =
      std::gcd(std::max(depth, lies_along_k(b) ? 4 : 8), a.memory().format().columns);
  // The blocks of columns whose vectors are in registers at once.
  const int at_once = lies_along_k(b) ? std::gcd(2, blocks) : blocks;
  for (const Int first_k : holders.s.range(0, a.shape().columns, unrolled_k).unroll(1)) {
    for (int k = 0; k < unrolled_k; k += depth) {
      FactorSlice left(holders, a, layout.rows, {first_k, k}, depth, sum.dtype);
      FactorSlice right(holders, b, layout.columns, {first_k, k}, depth, sum.dtype);
      for (int first = 0; first < blocks; first += at_once) {
        for (int step = 0; step < depth; ++step) {
          for (int i = 0; i < bands * at_once; ++i) {
            const auto [band, block] =
                lies_along_k(b) ? to_and_fro(i, bands) : std::pair{i / at_once, i % at_once};
            add_block(sum.bands[band], band, first + block, left, right, step);
          }
        }
      }
    }
  }
}

void add_by_f64_mma(const Holders& holders, const SumRegisters& sum, const SharedTile& a,
                    const SharedTile& b) {
  constexpr int spread_depth = 16;
  const TileLayout layout = sum.layout();
  const Int unit = holders.digit(units_in_group);
  const Int first_column =
      (holders.digit(sum.across) * sum.columns_each) + holders.digit(groups_of_four);
  const auto add_step = [&](const std::vector<SplitCoordinate>& ks) {
    std::vector<Number> columns;
    for (int column = 0; column < sum.columns_each; column += TileSum::block_columns) {
      columns.push_back(
          read_each(b,
                    layout.columns.is_padded()
                        ? SplitCoordinate(min(first_column + column, sum.shape.columns - 1))
                        : SplitCoordinate(first_column, column),
                    ks));
    }
    for (int band = 0; const Local<Number>& blocks : sum.bands) {
      const Number upper = read_each(a, split(holders, layout.rows, 2 * band), ks);
      const Number lower = read_each(a, split(holders, layout.rows, (2 * band) + 1), ks);
      for (std::size_t block = 0; block < columns.size(); ++block) {
        blocks[block] = add_f64_block(holders.s, upper, lower, columns[block], blocks[block]);
      }
      ++band;
    }
  };
  const int depth = a.shape().columns;
  for (int k = 0; k + spread_depth <= depth; k += spread_depth) {
    add_step({{spread_k(unit, 0), k}, {spread_k(unit, 1), k}});
    add_step({{spread_k(unit, 2), k}, {spread_k(unit, 3), k}});
  }
  for (int k = depth - (depth % spread_depth); k < depth; k += units_in_group.size) {
    add_step({SplitCoordinate(unit, k)});
  }
}

} // namespace kiln::detail
