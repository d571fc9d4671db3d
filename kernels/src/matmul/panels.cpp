// Between steps, a tile's sums wait in shared memory. Loops stop at the edges of the problem, so a
// small one pays for no padding beyond a block.
#include "kernels/src/matmul/panels.hpp"

#include "kernels/src/matmul/products.hpp"

namespace kiln::detail::matmul {
namespace {

Int blocks_in(const Int& extent, int each) { return (extent + (each - 1)) / each; }

/// The steps of one tile.
class PanelProduct {
public:
  /// The arrays of the cube. `right` and `sums` hold pairs, and have a strip for each block's
  /// columns, so that a block reads without gaps.
  struct Panels {
    Shared<Number> left;
    Shared<Number> right;
    Shared<Number> sums;
  };

  PanelProduct(Scope& s, const Panels& panels, const Tiling& tiling, const Work& work,
               const Int& rows, const Int& columns)
      : s_(s), panels_(panels), tiling_(tiling), work_(work), dtype_(panels.sums.dtype()),
        block_(s.target(), dtype_), unit_(s.unit_pos()),
        bands_(blocks_in(min(rows - work.top, tiling.m), RegisterBlock::rows)),
        strips_(blocks_in(min(columns - work.left, tiling.n), block_.columns())) {}

  void clear() const {
    for_each_pair_of_sums([&](const Int& place, const Int& /*row*/, const Int& /*column*/) {
      panels_.sums[place] = s_.constant(0, dtype_, 2);
    });
  }

  /// The panel has the factor's own order, and the units stand along its lines.
  void copy_left(const GatheredFactor& a, const Int& first_k, const Int& depth) const {
    const bool is_along_k = a.order == MatrixOrder::RowMajor;
    const Int rows = bands_ * RegisterBlock::rows;
    const Locator locate = a.locator_for(work_);
    for (const Int line : s_.range(is_along_k ? rows : depth)) {
      for (const Int first : s_.range(0, is_along_k ? depth : rows, block_.units)) {
        const Int along = first + unit_;
        const Int row = is_along_k ? line : along;
        const Int k = is_along_k ? along : line;
        const Number value = is_along_k
                                 ? read_run(s_, a.tensor, locate, work_.top + row, first_k + k, 1)
                                 : read_run(s_, a.tensor, locate, first_k + k, work_.top + row, 1);
        panels_.left[left_place(a.order, row, k)] = cast(value, dtype_);
      }
    }
  }

  /// The inner loop follows the factor's lines, so that each line of the cache is used at once.
  void copy_right(const GatheredFactor& b, const Int& first_k, const Int& depth) const {
    const bool is_along_k = b.order == MatrixOrder::RowMajor;
    const Int runs = strips_ * block_.pairs;
    const Locator locate = b.locator_for(work_);
    for (const Int outer : s_.range(is_along_k ? runs : depth)) {
      for (const Int inner : s_.range(is_along_k ? depth : runs)) {
        const Int run = is_along_k ? outer : inner;
        const Int k = is_along_k ? inner : outer;
        const Int column = work_.left + (2 * ((run * block_.units) + unit_));
        const Number pair = is_along_k
                                ? join({read_run(s_, b.tensor, locate, column, first_k + k, 1),
                                        read_run(s_, b.tensor, locate, column + 1, first_k + k, 1)})
                                : read_run(s_, b.tensor, locate, first_k + k, column, 2);
        panels_.right[pair_place(run / block_.pairs, tiling_.k, k, run % block_.pairs)] =
            cast(pair, dtype_);
      }
    }
  }

  /// A band of the left panel stays in L1 while the strips of the right one go by.
  void multiply(MatrixOrder left_order, const Int& depth) const {
    for (const Int band : s_.range(bands_)) {
      for (const Int strip : s_.range(strips_)) {
        multiply_block(left_order, band * RegisterBlock::rows, strip, depth);
      }
    }
  }

  void write(const TileEpilogue& finisher) const {
    for_each_pair_of_sums([&](const Int& place, const Int& row, const Int& column) {
      finisher.write(panels_.sums[place], row, column);
    });
  }

  /// The elements of a line of the left panel. The spare ones take the last run of the units.
  static int left_pitch(MatrixOrder order, const Tiling& tiling, int units) {
    return (order == MatrixOrder::RowMajor ? tiling.k : tiling.m) + units;
  }

private:
  [[nodiscard]] Int left_place(MatrixOrder order, const Int& row, const Int& k) const {
    const int pitch = left_pitch(order, tiling_, block_.units);
    return order == MatrixOrder::RowMajor ? (row * pitch) + k : (k * pitch) + row;
  }

  /// The subscript of a pair in an array whose strips have so many lines.
  [[nodiscard]] Int pair_place(const Int& strip, int lines, const Int& line,
                               const Int& pair) const {
    return (((((strip * lines) + line) * block_.pairs) + pair) * block_.units) + unit_;
  }

  void for_each_pair_of_sums(
      const std::function<void(const Int& place, const Int& row, const Int& column)>& visit) const {
    for (const Int row : s_.range(bands_ * RegisterBlock::rows)) {
      for (const Int run : s_.range(strips_ * block_.pairs)) {
        visit(pair_place(run / block_.pairs, tiling_.m, row, run % block_.pairs), row,
              2 * ((run * block_.units) + unit_));
      }
    }
  }

  void multiply_block(MatrixOrder left_order, const Int& top, const Int& strip,
                      const Int& depth) const {
    const Int zero = s_.constant(0, index_type);
    // Constant offsets come last, so that one address serves all of a block's accesses.
    const Int first_sum = pair_place(strip, tiling_.m, top, zero);
    const int pitch = left_pitch(left_order, tiling_, block_.units);
    const int row_step = left_order == MatrixOrder::RowMajor ? pitch : 1;
    std::deque<Var<Number>> sums;
    for (int i = 0; i < RegisterBlock::rows * block_.pairs; ++i) {
      sums.emplace_back(Number(panels_.sums[first_sum + (i * block_.units)]));
    }
    for (const Int k : s_.range(depth)) {
      const Int first_left = left_place(left_order, top, k);
      const Int first_right = pair_place(strip, tiling_.k, k, zero);
      for (int i = 0; i < RegisterBlock::rows * block_.pairs; ++i) {
        const Number left = panels_.left[first_left + (i / block_.pairs * row_step)];
        const Number right = panels_.right[first_right + (i % block_.pairs * block_.units)];
        sums[i] = accumulated(sums[i], scaled(right, left));
      }
    }
    for (int i = 0; i < RegisterBlock::rows * block_.pairs; ++i) {
      panels_.sums[first_sum + (i * block_.units)] = sums[i];
    }
  }

  Scope& s_;
  const Panels& panels_;
  const Tiling& tiling_;
  const Work& work_;
  StorageType dtype_;
  RegisterBlock block_;
  Int unit_;
  /// The blocks down and across the part of the tile that is inside the result.
  Int bands_;
  Int strips_;
};

} // namespace

void expand_panels(Scope& s, const GatheredFactor& a, const GatheredFactor& b, const Int& depth,
                   const Epilogue& epilogue, const Schedule& schedule, const Tiling& tiling) {
  const StorageType dtype = sum_dtype(a.tensor.dtype());
  const std::int64_t left_lines = a.order == MatrixOrder::RowMajor ? tiling.m : tiling.k;
  const int pitch = PanelProduct::left_pitch(a.order, tiling, static_cast<int>(s.cube_dim().x));
  const std::int64_t pairs = tiling.n / 2;
  const PanelProduct::Panels panels{
      .left = s.shared(dtype, left_lines * pitch, {.name = "left"}),
      .right = s.shared(dtype, tiling.k * pairs, {.vector_size = 2, .name = "right"}),
      .sums = s.shared(dtype, tiling.m * pairs, {.vector_size = 2, .name = "sums"})};

  for_each_work(s, schedule, tiling, [&](const Work& work) {
    const TileEpilogue finisher(s, epilogue, work, {tiling.m, tiling.n});
    const PanelProduct product(s, panels, tiling, work, finisher.rows(), finisher.columns());
    s.barrier();
    finisher.fill_stages();
    product.clear();
    for (const Int step : s.range(work.steps)) {
      const Int first_k = work.first_k + (step * tiling.k);
      const Int own_depth = min(depth - first_k, tiling.k);
      product.copy_left(a, first_k, own_depth);
      product.copy_right(b, first_k, own_depth);
      s.barrier();
      product.multiply(a.order, own_depth);
      s.barrier();
    }
    s.barrier();
    product.write(finisher);
  });
}

} // namespace kiln::detail::matmul
