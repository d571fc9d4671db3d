// The loaders work in the stored operand's own terms: lines, and positions along them.
#include "kernels/src/matmul/loaders.hpp"

#include <kiln/frontend/async_copy.hpp>
#include <kiln/frontend/tensor_map.hpp>

namespace kiln::detail::matmul {
namespace {

/// Turns a row and a column into a line and a position along it, and back.
template <class T> std::pair<T, T> in_order(MatrixOrder order, const T& first, const T& second) {
  return order == MatrixOrder::RowMajor ? std::pair{first, second} : std::pair{second, first};
}

/// One tile's part of a factor.
struct FactorPart {
  Scope& s;
  In<Number> tensor;
  Locator locate;
};

/// Each unit takes one vector of a line at a time.
void fill_lines(const FactorPart& from, const std::pair<Int, Int>& corner, const StridedTile& stage,
                DeferredCopies& deferred) {
  Scope& s = from.s;
  const int lanes = stage.vector_size();
  const int per_line = stage.format().line_length() / lanes;
  const auto lines_at_once = static_cast<int>(s.cube_dim().count() / per_line);
  const int rounds = stage.format().line_count() / lines_at_once;
  const Int first_line = s.unit_pos() / per_line;
  const Int along = s.unit_pos() % per_line * lanes;
  // Whole patterns of the swizzle lie a constant apart, so they need no address of their own.
  const auto place_in_round = [=](int round) {
    const int line = round * lines_at_once;
    const int period = std::max(lines_at_once, swizzle_pattern_lines);
    const MatrixOrder order = stage.format().order;
    const auto [down, across] = in_order(order, line / period, 0);
    const auto [rows, columns] = in_order(order, period, per_line * lanes);
    const auto [row, column] = in_order(order, first_line + (line % period), along);
    return stage.part({down, across}, rows, columns)[{row, column}];
  };
  const auto read = [&](const Int& line) {
    return read_run(s, from.tensor, from.locate, corner.first + line, corner.second + along, lanes);
  };

  if (from.tensor.vector_size() != lanes) { // There are too many loads to unroll, or to hold.
    for (const Int round : s.range(rounds).unroll(2)) {
      const Int line = first_line + (round * lines_at_once);
      const Number run = read(line);
      const auto [row, column] = in_order(stage.format().order, line, along);
      stage[{row, column}] = cast(run, stage.dtype());
    }
    return;
  }
  // Copies that scatter a line's pieces over panels are slower than loads and stores.
  const bool is_async = s.target().has(Feature::AsyncCopies) &&
                        from.tensor.dtype() == stage.dtype() && stage.panel_width() > lanes;
  for (int round = 0; round < rounds; ++round) {
    const Int line = first_line + (round * lines_at_once);
    if (is_async) {
      deferred.copies.emplace_back([=] {
        const GuardedOffset guarded = from.locate(corner.first + line, corner.second + along);
        copy_async(place_in_round(round), from.tensor, guarded.subscript, guarded.is_inside);
      });
    } else {
      deferred.stores.emplace_back(
          [=, run = read(line)] { place_in_round(round) = cast(run, stage.dtype()); });
    }
  }
}

/// Each unit transposes squares of vectors in its registers. Each 8 units take 4 squares down and 2
/// along k, which spreads their stores over the banks.
void fill_transposed(const FactorPart& from, const Int& top, const Int& k, const StridedTile& stage,
                     DeferredCopies& deferred) {
  Scope& s = from.s;
  const int lanes = stage.vector_size();
  const int squares = stage.format().columns / lanes;
  const int rows_at_once =
      std::min(static_cast<int>(s.cube_dim().count() / squares) * lanes, stage.format().rows);
  const Int unit = s.unit_pos();
  const Int column = ((unit & 1) | ((unit >> 2) & (squares - 2))) * lanes;
  const Int first_row =
      ((((unit >> 1) & 3) | (unit / (4 * squares) * 4)) * lanes) & (rows_at_once - 1);
  for (int below = 0; below < stage.format().rows; below += rows_at_once) {
    std::vector<Number> runs;
    runs.reserve(lanes);
    for (int i = 0; i < lanes; ++i) {
      runs.push_back(
          read_run(s, from.tensor, from.locate, top + first_row + (below + i), k + column, lanes));
    }
    deferred.stores.emplace_back([=] {
      for (int j = 0; j < lanes; ++j) {
        std::vector<Number> elements;
        std::ranges::transform(runs, std::back_inserter(elements),
                               [&](const Number& run) { return lane(run, j); });
        stage[{first_row + below, column + j}] = cast(join(elements), stage.dtype());
      }
    });
  }
}

} // namespace

GatheredFactor gathered(const StoredFactor& factor) {
  // Only what lies beyond k must be zeros. The other edge's sums are never stored, and a test of it
  // would hold a register for each line.
  const UncheckedAxis unchecked =
      factor.order == MatrixOrder::RowMajor ? UncheckedAxis::Rows : UncheckedAxis::Columns;
  return {factor.tensor, factor.order, [=](const Work& work) -> Locator {
            return Matrix(factor.tensor, work.batch, unchecked);
          }};
}

UnitLoader unit_loader(Scope& s, const GatheredFactor& factor, StorageType dtype) {
  const auto begin = [&s, factor](const Work& work, const Int& first_row) -> UnitLoader::Fill {
    const FactorPart from{s, factor.tensor, factor.locator_for(work)};
    return [=](const Int& k, const StridedTile& stage, DeferredCopies& deferred) {
      fill_lines(from, in_order(factor.order, first_row, k), stage, deferred);
    };
  };
  return {dtype, factor.order, begin};
}

UnitLoader column_loader(Scope& s, const GatheredFactor& factor, StorageType dtype) {
  if (factor.order == MatrixOrder::ColumnMajor) {
    return unit_loader(s, factor, dtype);
  }
  const auto begin = [&s, factor](const Work& work, const Int& first_row) -> UnitLoader::Fill {
    const FactorPart from{s, factor.tensor, factor.locator_for(work)};
    return [=](const Int& k, const StridedTile& stage, DeferredCopies& deferred) {
      fill_transposed(from, first_row, k, stage, deferred);
    };
  };
  return {dtype, MatrixOrder::ColumnMajor, begin};
}

Swizzle swizzle_of(StorageType dtype, int depth) {
  for (const Swizzle narrow : {Swizzle::Bytes32, Swizzle::Bytes64}) {
    if (depth * static_cast<int>(size_of(dtype)) == line_bytes(narrow)) {
      return narrow;
    }
  }
  return stage_swizzle;
}

std::vector<std::int64_t> matrix_box(const Buffer<Number>& tensor, int lines, int width) {
  std::vector<std::int64_t> box(tensor.rank(), 1);
  box.end()[-2] = lines;
  box.back() = width;
  return box;
}

BoxLoader box_loader(Scope& s, const StoredFactor& factor, int rows, int depth, int sharers) {
  const int width = depth; // A panel is as wide as a step is deep, whichever way it lies.
  const int lines = in_order(factor.order, rows, depth).first / sharers;
  const int length = in_order(factor.order, rows, depth).second;
  const TensorMap map(factor.tensor, matrix_box(factor.tensor, lines, width),
                      swizzle_of(factor.tensor.dtype(), depth));

  const auto begin = [=, &s](const Work& work, const Int& first_row) -> BoxLoader::Fill {
    const std::vector<Int> batch = batch_coordinates(factor.tensor, work.batch);
    const Int own = s.cube_pos(Axis::X) % sharers;
    return [=, &s](const Int& k, const StridedTile& stage, const Mbarrier& full) {
      const auto [down, across] = in_order(factor.order, own, s.constant(0, index_type));
      const auto [height, breadth] = in_order(factor.order, lines, length);
      const StridedTile share = stage.part({down, across}, height, breadth);
      const auto [line, along] = in_order(factor.order, first_row, k);
      for (int panel = 0; panel < length / width; ++panel) {
        TensorMap::Corner corner(batch.begin(), batch.end());
        corner.emplace_back(line + (own * lines));
        corner.emplace_back(along + (panel * width));
        if (sharers == 1) {
          map.load(share.panel(panel), corner, full);
        } else {
          map.multicast(share.panel(panel), corner, full, (1 << sharers) - 1);
        }
      }
    };
  };
  return {factor.tensor.dtype(), factor.order, begin};
}

} // namespace kiln::detail::matmul
