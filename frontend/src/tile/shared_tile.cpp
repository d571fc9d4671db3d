// A SharedTile is made of vectors of 16 bytes, as the tensor cores read them.
#include "frontend/src/tile/shared_tile.hpp"

#include "frontend/src/tile/exchange.hpp"
#include "ir/src/fail.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/divisor.hpp>
#include <kiln/frontend/fragments.hpp>
#include <kiln/frontend/tensor_map.hpp>
#include <kiln/frontend/tile_sum.hpp>
#include <kiln/frontend/vectors.hpp>

#include <llvm/Support/MathExtras.h>

#include <bit>
#include <numeric>

namespace kiln {
namespace detail {
namespace {

SplitCoordinate coordinate_in(const Holders& holders, const AxisLayout& axis, int position,
                              int lanes) {
  return axis.is_padded() ? SplitCoordinate(holders.clamped(axis, position, lanes))
                          : SplitCoordinate(holders.coordinate(axis, 0), axis.offset_of(position));
}

/// Writes a tile whose runs are whole vectors, and which has no padding in memory.
void write_vectors(const Holders& holders, const Tile& tile, const StridedTile& to) {
  const TileLayout layout = layout_of(holders, tile);
  const int length = layout.columns.run();
  const std::vector<Number> runs = runs_in(holders, tile, layout);
  const Bool is_first = holders.is_first_copy(layout.unit_digits());
  auto run = runs.begin();
  walk_runs(layout, [&](int row, int column) {
    const Number whole = splat(*run++, length);
    holders.s.if_(
        is_first & holders.is_element(layout.rows, row) &
            holders.is_element(layout.columns, column),
        [&] {
          const SplitCoordinate first = coordinate_in(holders, layout.columns, column, length);
          for (int k = 0; k < length; k += to.vector_size()) {
            vector_at(to, coordinate_in(holders, layout.rows, row, 1),
                      {first.base, first.offset + k}) =
                length == to.vector_size() ? whole : lane_slice(whole, k, k + to.vector_size());
          }
        });
  });
}

/// Writes a sum of 16-bit numbers. Each instruction takes a plane's 16 rows of 16 columns.
void write_matrices(const Holders& holders, const Tile& tile, const StridedTile& to) {
  const TileLayout layout = layout_of(holders, tile);
  const std::vector<Number> pairs = runs_in(holders, tile, layout);
  const int across = layout.runs_in_row();
  const Int top = holders.coordinate(layout.rows, 0) - holders.digit(sum_row_digits[0]) +
                  holders.digit({TileSum::block_rows, 1});
  const Int left = holders.coordinate(layout.columns, 0) -
                   (holders.digit(sum_column_digits[1]) * 2) +
                   (holders.digit({2, TileSum::block_rows}) * TileSum::block_columns);
  holders.s.if_(holders.is_first_copy(layout.unit_digits()), [&] {
    for (int row = 0; row < layout.rows.registers(); row += 2) {
      for (int block = 0; block < across; block += 2) {
        const auto upper = pairs.begin() + ((row * across) + block);
        store_matrices(vector_at(to, {top, layout.rows.offset_of(row)},
                                 {left, layout.columns.offset_of(2 * block)}),
                       join({upper[0], upper[across], upper[1], upper[across + 1]}));
      }
    }
  });
}

bool suits_matrices(const Holders& holders, const Tile& tile) {
  const TileLayout layout = layout_of(holders, tile);
  return holders.s.target().has(Feature::Tma) && size_of(tile.dtype()) == 2 &&
         layout.has_whole_sum_blocks() && layout.columns.digits()[2].size % 2 == 0;
}

void write_through_exchange(const Holders& holders, const Tile& tile, const StridedTile& to) {
  const TileShape shape = tile.shape();
  const int lanes = std::gcd(shape.columns, to.vector_size());
  const TileExchange exchange(holders, tile, lanes);
  const Number zeros = holders.s.constant(0, tile.dtype(), lanes);
  for_each_vector(holders, to, [&](const Int& row, const Int& first) {
    std::vector<Number> parts;
    for (int k = 0; k < to.vector_size(); k += lanes) {
      const Int column = first + k;
      parts.push_back(holders.s.guard((row < shape.rows) & (column < shape.columns), zeros,
                                      [&] { return exchange.read(row, column, lanes); }));
    }
    to[{row, first}] = join(parts);
  });
}

/// A tile of this shape, from the row `top` on.
Tile read_in_layout(const Holders& holders, const SharedTile& from, TileShape shape,
                    const TileLayout& layout, int top = 0) {
  holders.admit(layout, from.dtype());
  const int length = layout.columns.run();
  const int lanes = from.memory().format().order == MatrixOrder::RowMajor ? length : 1;
  std::vector<Number> runs;
  walk_runs(layout, [&](int row, int column) {
    const SplitCoordinate down = coordinate_in(holders, layout.rows, row, 1);
    const SplitCoordinate first = coordinate_in(holders, layout.columns, column, length);
    std::vector<Number> parts;
    for (int k = 0; k < length; k += lanes) {
      parts.push_back(read_shared(from.memory(), {down.base, down.offset + top},
                                  {first.base, first.offset + k}, lanes));
    }
    runs.push_back(join(parts));
  });
  return make_tile(holders, shape, layout, runs);
}

} // namespace

ir::Builder builder_of(const SharedTile& tile, Location at) {
  return tile.memory(at).memory().value().builder();
}

StageMemoryConfig padded_stages(TileShape shape, StorageType dtype, int stages, Location at) {
  if (dtype == index_type) {
    fail(ErrorKind::InvalidKernel, at, "a shared tile cannot hold index; cast it to i32 or i64");
  }
  const std::size_t bytes = llvm::alignTo(shape.columns * size_of(dtype), wgmma_depth_bytes);
  const auto rows = static_cast<int>(llvm::alignTo(shape.rows, TileSum::block_rows));
  const auto columns = static_cast<int>(bytes / size_of(dtype));
  const std::size_t line = std::gcd(bytes, line_bytes(Swizzle::Bytes128));
  return {.dtype = dtype,
          .rows = rows,
          .columns = columns,
          .tile_rows = rows,
          .tile_columns = columns,
          .swizzle = static_cast<Swizzle>(std::countr_zero(line / swizzle_piece_bytes)),
          .stages = stages};
}

void for_each_vector(const Holders& holders, const StridedTile& tile,
                     llvm::function_ref<void(const Int& row, const Int& column)> visit) {
  // On the CPU a gang would gather and scatter, where one unit moves whole vectors.
  if (holders.s.target().is_cpu()) {
    holders.s.if_(holders.member() == 0, [&] {
      for (const Int row : holders.s.range(tile.format().rows)) {
        for (const Int column : holders.s.range(0, tile.format().columns, tile.vector_size())) {
          visit(row, column);
        }
      }
    });
    return;
  }
  const int across = tile.format().columns / tile.vector_size();
  const int count = tile.format().rows * across;
  for (const Int vector : holders.s.range(holders.member(), count, holders.teams.size).unroll(1)) {
    visit(quotient(vector, across), modulo(vector, across) * tile.vector_size());
  }
}

std::vector<StageVector> unit_vectors(const Holders& holders, const StridedTile& tile) {
  const int across = tile.format().columns / tile.vector_size();
  const int count = tile.format().rows * across;
  const int units = holders.teams.size;
  std::vector<StageVector> vectors;
  for (int first = 0; first < count; first += units) {
    // Where rounds take whole rows, the compiler should see that they lie a constant apart.
    const int above = units % across == 0 ? first / across : 0;
    const Int vector = holders.member() + (first - (above * across));
    const bool is_whole = first + units <= count;
    const SplitCoordinate row(quotient(vector, across), above);
    vectors.push_back(
        {is_whole ? row : SplitCoordinate(min(row.whole(), tile.format().rows - 1)),
         modulo(vector, across) * tile.vector_size(),
         is_whole ? holders.s.constant(true, boolean) : row.whole() < tile.format().rows});
  }
  return vectors;
}

void publish_shared(const Holders& holders) {
  if (holders.s.target().has(Feature::Warpgroups)) {
    proxy_fence(holders.s);
  }
  holders.barrier();
}

// Whole patterns of the swizzle and whole panels lie a constant apart. That is added last, and so
// becomes part of the instruction.
Place<Number> vector_at(const StridedTile& tile, const SplitCoordinate& row,
                        const SplitCoordinate& column) {
  if (tile.format().order == MatrixOrder::ColumnMajor) {
    return vector_at(tile.transposed(), column, row);
  }
  const int lines = row.offset % swizzle_pattern_lines;
  const int width = tile.panel_width();
  const Int near(tile[{row.base + lines, column.base + (column.offset % width)}].element().index());
  const std::int64_t far = (std::int64_t{row.offset - lines} * width) +
                           (column.offset / width * tile.format().panel_stride);
  return tile.memory()[near + (far / tile.vector_size())];
}

Number read_shared(const StridedTile& tile, const SplitCoordinate& row,
                   const SplitCoordinate& column, int lanes) {
  const int size = tile.vector_size();
  std::vector<Number> parts;
  if (lanes >= size) {
    for (int k = 0; k < lanes; k += size) {
      parts.emplace_back(vector_at(tile, row, {column.base, column.offset + k}));
    }
    return join(parts);
  }
  const Number vector = vector_at(tile, row, column);
  const SplitCoordinate& in_line = tile.format().order == MatrixOrder::RowMajor ? column : row;
  const Int along = modulo(in_line.base + (in_line.offset % size), size);
  // Choosing among whole words spares taking bytes apart, and putting them together again.
  const int per_word =
      size_of(tile.dtype()) == 1 && tile.dtype() != boolean && lanes % 4 == 0 ? 4 : 1;
  const Number words = per_word > 1 ? reinterpret(vector, u32) : vector;
  for (int k = 0; k < size; k += lanes) {
    const Number part = lane_slice(words, k / per_word, (k + lanes) / per_word);
    parts.push_back(k == 0 ? part : select(along == k, part, parts.back()));
  }
  return per_word > 1 ? reinterpret(parts.back(), tile.dtype()) : parts.back();
}

} // namespace detail

const StridedTile& SharedTile::memory(Location at) const {
  if (is_stale_ && *is_stale_) {
    fail(ErrorKind::InvalidKernel, at,
         "this tile is from a pipeline's step that is over; use it in that step, or keep a copy "
         "with share(load(tile))");
  }
  return memory_;
}

SharedTile share(const Tile& tile, Location at) {
  const detail::Holders holders = detail::holders_of(tile, at);
  holders.context.require_whole_team("a copy to shared memory", at);
  const TileShape shape = tile.shape();
  const StageMemoryConfig config =
      detail::padded_stages(shape, tile.dtype(), holders.teams.count, at);
  const StridedTile memory =
      StageMemory(holders.s, config, "shared_tile").expand_get_tile(holders.s, holders.team_pos());
  if (holders.s.builder().is_in_loop()) {
    holders.barrier(); // Some units may still be reading the last lap's.
  }
  const bool is_whole = config.rows == shape.rows && config.columns == shape.columns;
  const bool by_matrices = is_whole && detail::suits_matrices(holders, tile);
  const bool can_trade = is_whole && !by_matrices && size_of(tile.dtype()) >= 2 &&
                         layout_of(holders, tile).columns.run() < memory.vector_size();
  const Tile longer = can_trade ? with_longer_runs(holders, tile) : tile;
  if (by_matrices) {
    detail::write_matrices(holders, tile, memory);
  } else if (is_whole && layout_of(holders, longer).columns.run() >= memory.vector_size()) {
    detail::write_vectors(holders, longer, memory);
  } else {
    detail::write_through_exchange(holders, longer, memory);
  }
  publish_shared(holders);
  return {memory, shape};
}

Tile load(const SharedTile& from, Location at) {
  const detail::Holders holders(detail::builder_of(from, at), at);
  return detail::read_in_layout(holders, from, from.shape(),
                                detail::TileLayout::coalesced(from.shape(), holders.teams.size));
}

Tile load_like(const Tile& like, const SharedTile& from, Location at) {
  const detail::Holders holders(detail::builder_of(from, at), at);
  require_broadcast(holders, from.shape(), like.shape(), "tile");
  return detail::read_in_layout(holders, from, from.shape(),
                                layout_of(holders, like).of_operand(from.shape()));
}

Tile load_row(const Tile& like, const SharedTile& from, int row, Location at) {
  const detail::Holders holders(detail::builder_of(from, at), at);
  if (row < 0 || row >= from.shape().rows) {
    fail(ErrorKind::InvalidKernel, at, "a shared tile of {} has no row {}", to_string(from.shape()),
         row);
  }
  const TileShape shape{1, from.shape().columns};
  require_broadcast(holders, shape, like.shape(), "tile");
  return detail::read_in_layout(holders, from, shape, layout_of(holders, like).of_operand(shape),
                                row);
}

} // namespace kiln
