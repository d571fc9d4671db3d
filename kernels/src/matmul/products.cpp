// Shares a tile out among planes for the tensor cores, or among units for plain arithmetic.
#include "kernels/src/matmul/products.hpp"

#include "ir/src/types/dtype_table.hpp"
#include "kernels/src/matmul/matrix.hpp"

namespace kiln::detail::matmul {
namespace {

/// A plane's share of one extent. 64 by 64 is the most that its registers hold.
int plane_extent(int extent) { return std::min(extent / 2, 64); }

/// The units stand in a square with this side.
constexpr int square_side = 16;

/// The rows of one factor that a unit takes: whole vectors, with those of the other units between.
struct Share {
  [[nodiscard]] Int row(int i) const {
    return (position * lanes) + ((i / lanes * square_side * lanes) + (i % lanes));
  }

  /// Its elements at one k, as one vector.
  [[nodiscard]] Number read(const StridedTile& stage, int k) const {
    std::vector<Number> vectors;
    for (int i = 0; i < count; i += lanes) {
      vectors.emplace_back(stage[{row(i), k}]);
    }
    return join(vectors);
  }

  Int position;
  int count;
  int lanes;
};

} // namespace

StorageType sum_dtype(StorageType operand) {
  if (kind_of(operand) == Kind::Int) {
    return i32;
  }
  return operand == f64 ? f64 : f32;
}

Number accumulated(const Number& total, const Number& term) {
  return total.dtype() == i32 ? Number(wrapping_add(total.as<Int>(), term.as<Int>()))
                              : total + term;
}

Number scaled(const Number& value, const Number& factor) {
  return value.dtype() == i32 ? Number(wrapping_multiply(value.as<Int>(), factor.as<Int>()))
                              : value * factor;
}

int plane_product_units(const Tiling& tiling) {
  return 32 * (tiling.m / plane_extent(tiling.m)) * (tiling.n / plane_extent(tiling.n));
}

CubeProduct plane_product(Scope& s, const Tiling& tiling, StorageType sums) {
  const int rows = plane_extent(tiling.m);
  const int columns = plane_extent(tiling.n);
  const TileSum sum(s, TileTeam::Plane, sums, rows, columns);
  const Int down = s.plane_pos() / (tiling.n / columns);
  const Int across = s.plane_pos() % (tiling.n / columns);
  return {.clear = [=, &s] { sum.expand_clear(s); },
          .add =
              [=, &s](const StridedTile& a, const StridedTile& b) {
                const StridedTile left = a.part({down, 0}, rows, tiling.k);
                const StridedTile right = b.part({across, 0}, columns, tiling.k);
                if (!is_fp8(a.dtype())) {
                  return sum.expand_multiply(s, left, right);
                }
                // The tensor cores keep too few bits of a sum of fp8 to add up the steps.
                const TileSum part(s, TileTeam::Plane, sums, rows, columns);
                part.expand_multiply(s, left, right, false);
                sum.expand_add(s, part);
              },
          .for_each_pair =
              [=, &s](const TileSum::PairFunction<void>& visit) {
                sum.expand_for_each(s, [&](const Number& pair, const Int& row, const Int& column) {
                  visit(pair, (down * rows) + row, (across * columns) + column);
                });
              }};
}

CubeProduct unit_product(Scope& s, const Tiling& tiling, StorageType sums) {
  // A plane is 8 units down and 4 across, so its reads of either stage fall in different banks.
  const int lanes = lanes_in_piece(sums);
  const Int unit = s.unit_pos_in_plane();
  const Share rows{(s.plane_pos() / 4 * 8) + (unit / 4), tiling.m / square_side, lanes};
  const Share columns{(s.plane_pos() % 4 * 4) + (unit % 4), tiling.n / square_side, lanes};
  const Local<Number> sum =
      s.local(sums, rows.count, {.vector_size = columns.count, .name = "sum"});

  const auto clear = [=] {
    for (int i = 0; i < rows.count; ++i) {
      sum[i] = 0;
    }
  };
  const auto add = [=, &s](const StridedTile& a, const StridedTile& b) {
    constexpr int depth = 8; // The swizzle's period, so that each place within it is a constant.
    // With no loop left, the assembler would move the loads for a later stage below the products.
    for (const Int part : s.range(tiling.k / depth).unroll(2)) {
      const StridedTile a_part = a.part({0, part}, tiling.m, depth);
      const StridedTile b_part = b.part({0, part}, tiling.n, depth);
      for (int k = 0; k < depth; ++k) {
        const Number left = rows.read(a_part, k);
        const Number right = columns.read(b_part, k);
        for (int i = 0; i < rows.count; ++i) {
          sum[i] = accumulated(sum[i], lane(left, i) * right);
        }
      }
    }
  };
  const auto for_each_pair = [=](const TileSum::PairFunction<void>& visit) {
    for (int i = 0; i < rows.count; ++i) {
      for (int j = 0; j < columns.count; j += 2) {
        visit(lane_slice(sum[i], j, j + 2), rows.row(i), columns.row(j));
      }
    }
  };
  return {.clear = clear, .add = add, .for_each_pair = for_each_pair};
}

} // namespace kiln::detail::matmul
