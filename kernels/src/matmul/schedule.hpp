// Which part of a product each cube takes, in what order, and where that part's elements lie.
#pragma once

#include "kernels/src/common/library_kernel.hpp"

#include <kiln/frontend/accumulator.hpp>
#include <kiln/frontend/language.hpp>
#include <kiln/frontend/parameters.hpp>
#include <kiln/frontend/pipeline.hpp>

#include <functional>
#include <vector>

namespace kiln::detail::matmul {

/// The constants of a product's kernel.
struct Tiling {
  /// A cube's tile of the result, and one step along k.
  int m = 0;
  int n = 0;
  int k = 0;
  int stages = 1;
  DotInstruction instruction = DotInstruction::Fma;
  /// Whether TMA fills the stages, or else the units that multiply.
  bool has_tma = false;
  /// The units that multiply, and the cubes that share a multiprocessor.
  int units = 0;
  int cubes = 1;
  /// The cubes of a cluster. Their tiles lie one below the other, and they share their boxes of b.
  int cluster = 1;
  /// Whether cubes are persistent, and take several tiles each. That costs registers, since the
  /// assembler then keeps whatever the tiles have in common.
  bool is_persistent = true;
  /// Whether b is so small that the units copy it through L1.
  bool keeps_b = false;
  /// On a CPU, the rows whose sums are in registers at once. They divide the tile's.
  int block_rows = 0;

  /// The rows of a `wgmma` come in 64s, and its columns in 8s. So for a tile with other rows, the
  /// factors swap places, and the sums are transposed.
  [[nodiscard]] bool is_swapped() const {
    return instruction == DotInstruction::Wgmma && m % 64 != 0;
  }
};

/// The first factor has the result's rows, and the second its columns.
enum class Side : std::uint8_t { Left, Right };

struct Extents {
  std::int64_t batches;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
};

/// The tiles and the splits of a product, as run-time arguments. It counts the tiles of clusters.
struct Schedule {
  Int count;
  Divisor tiles;
  /// The tiles of a whole band, the bands that are whole, and the height of the one that is not.
  Divisor band_tiles;
  Int whole_bands;
  Divisor last_height;
  Divisor batches;
  Int steps;
  Int steps_per_split;
};

/// One tile, and the stretch of k that a cube adds up for it.
struct Work {
  Int batch;
  /// The matrix of the output: the batch, or with splits, `split * batches + batch`.
  Int output_batch;
  Int top;
  Int left;
  Int first_k;
  Int steps;
};

/// How many tiles the clusters have to take, without splits.
std::int64_t tile_count(const Extents& extents, const Tiling& tiling);

/// Each of the splits must get a step.
Parameter<Schedule>::Argument schedule_for(const Extents& extents, const Tiling& tiling,
                                           std::int64_t splits);

/// Persistent clusters loop over the tiles, so any number will do. Others take one tile each.
void for_each_work(Scope& s, const Schedule& schedule, const Tiling& tiling,
                   const std::function<void(const Work&)>& visit);

/// A batch's position along each axis of a tensor but the last ones, which are its matrices'.
std::vector<Int> batch_coordinates(const Buffer<Number>& tensor, const Int& batch,
                                   int matrix_axes = 2);

/// The elements that some coordinates, along the axes from `first_axis`, put after `start`.
Int offset_of(const Buffer<Number>& tensor, std::span<const Int> coordinates, int first_axis = 0,
              const std::optional<Int>& start = {});

/// The elements in the widest load or store.
inline int lanes_in_piece(StorageType dtype) { return 16 / static_cast<int>(size_of(dtype)); }

/// The elements in each load of a factor that the units gather. Its stage has f64 one by one.
inline int gathered_lanes(StorageType dtype) { return dtype == f64 ? 1 : lanes_in_piece(dtype); }

/// The elements in a line of the widest swizzle, which is the usual step along k.
inline int line_elements(StorageType dtype) {
  return line_bytes(Swizzle::Bytes128) / static_cast<int>(size_of(dtype));
}

/// An operand with its rows along k. If it is column-major, the tensor's last two axes are swapped.
struct StoredFactor {
  In<Number> tensor;
  MatrixOrder order;
};

/// The axis, if any, along which every coordinate counts as inside, and the last elements repeat.
enum class UncheckedAxis : std::uint8_t { None, Rows, Columns };

/// The last axes of a tensor with any strides. Coordinates count elements. They are not negative,
/// but may lie beyond the edges. It is a Locator.
class Matrix {
public:
  /// Where the rows count through several axes, `inner_rows` has the extents of all but the
  /// outermost of them.
  Matrix(const Buffer<Number>& tensor, const Int& batch,
         const std::vector<Divisor>& inner_rows = {}, UncheckedAxis unchecked = UncheckedAxis::None)
      : tensor_(tensor),
        start_(offset_of(
            tensor, batch_coordinates(tensor, batch, 2 + static_cast<int>(inner_rows.size())))),
        unchecked_(unchecked), inner_rows_(inner_rows) {}

  [[nodiscard]] Int rows() const;
  [[nodiscard]] Bool contains(const Int& row, const Int& column) const;

  /// The elements before a row, or if that is outside, before the last.
  [[nodiscard]] Int start_of(const Int& row) const;
  /// The subscript of a vector, or if that is outside, of the nearest.
  [[nodiscard]] Int nearest(const Int& row, const Int& column) const;

  GuardedOffset operator()(const Int& row, const Int& column) const {
    return {nearest(row, column), contains(row, column)};
  }

private:
  Buffer<Number> tensor_;
  Int start_;
  UncheckedAxis unchecked_;
  std::vector<Divisor> inner_rows_;
};

/// The subscript of the vector at a column of a tensor's last axis.
Int subscript_in(const Buffer<Number>& tensor, const Int& row_start, const Int& column);

/// The `lanes` elements of a row from a column that is a multiple of that, with zeros for those
/// outside. The tensor's vectors have that many lanes, or one.
Number read_run(Scope& s, const In<Number>& tensor, const Locator& locate, const Int& row,
                const Int& column, int lanes);

} // namespace kiln::detail::matmul
