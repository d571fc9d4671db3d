// A plane stages boxes of 16 rows in buffers of its own, so it waits for no other plane.
#include "frontend/src/tile/staged_store.hpp"

#include "ir/src/ops/geometry.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/divisor.hpp>
#include <kiln/frontend/fragments.hpp>
#include <kiln/frontend/tensor_map.hpp>
#include <kiln/frontend/tile_sum.hpp>
#include <kiln/frontend/vectors.hpp>

#include <bit>
#include <numeric>

namespace kiln::detail {
namespace {

/// TMA reads one while the plane fills the other.
constexpr int buffers_per_plane = 2;
constexpr int staged_rows = TileSum::block_rows;

/// A plane's share of a tile in a sum's layout, cut into boxes.
class PlaneBoxes {
public:
  /// A box has as many columns as the widest swizzle takes, and as divide those of a plane.
  PlaneBoxes(const Holders& holders, const TileLayout& layout, StorageType dtype)
      : columns(std::gcd(layout.columns.digits()[2].size * TileSum::block_columns,
                         line_bytes(Swizzle::Bytes128) / static_cast<int>(size_of(dtype)))),
        blocks(columns / TileSum::block_columns),
        count(layout.rows.registers() / 2 * (layout.runs_in_row() / blocks)),
        planes(holders.s.cube_dim().count() / plane_units), holders_(holders), layout_(layout) {}

  const int columns;
  const int blocks;
  const int count;
  const std::int64_t planes;

  /// With no swizzle, a gap moves each row to other banks.
  [[nodiscard]] int pitch() const { return columns + TileSum::block_columns; }
  [[nodiscard]] Int plane() const {
    return cast(cast(holders_.s.unit_pos(), u32) / plane_units % planes, index_type);
  }
  /// The unit's first element in a box.
  [[nodiscard]] Int own_row() const { return holders_.digit(sum_row_digits[0]); }
  [[nodiscard]] Int own_column() const { return holders_.digit(sum_column_digits[1]) * 2; }
  /// The coordinates of that in the tile.
  [[nodiscard]] Int row(int box) const { return holders_.coordinate(layout_.rows, top(box)); }
  [[nodiscard]] Int column(int box) const {
    return holders_.coordinate(layout_.columns, 2 * left(box));
  }
  /// Whether no earlier plane holds the same boxes.
  [[nodiscard]] Bool is_first_copy() const { return holders_.is_first_copy(layout_.unit_digits()); }

  /// The unit's pairs in a box: the upper and the lower of each block of 8 columns.
  [[nodiscard]] std::vector<Number> pairs_in(int box, std::span<const Number> pairs) const {
    std::vector<Number> own;
    own.reserve(std::size_t{2} * blocks);
    for (int k = 0; k < 2 * blocks; ++k) {
      own.push_back(pairs[((top(box) + (k % 2)) * layout_.runs_in_row()) + left(box) + (k / 2)]);
    }
    return own;
  }

private:
  [[nodiscard]] int top(int box) const { return box * blocks / layout_.runs_in_row() * 2; }
  [[nodiscard]] int left(int box) const { return box * blocks % layout_.runs_in_row(); }

  const Holders& holders_;
  const TileLayout& layout_;
};

/// A buffer with vectors of 16 bytes takes four blocks at a time.
void stage_pairs(const Holders& holders, const PlaneBoxes& boxes, const StridedTile& buffer,
                 const std::vector<Number>& pairs) {
  if (buffer.vector_size() == 2) {
    for (int k = 0; k < std::ssize(pairs); ++k) {
      buffer[{boxes.own_row() + (k % 2 * 8),
              boxes.own_column() + (k / 2 * TileSum::block_columns)}] = pairs[k];
    }
    return;
  }
  const Int row = holders.digit({staged_rows, 1});
  const Int block = holders.digit({2, staged_rows});
  for (int k = 0; k < std::ssize(pairs); k += 4) {
    store_matrices(buffer[{row, (block + (k / 2)) * TileSum::block_columns}],
                   join(std::vector(pairs.begin() + k, pairs.begin() + k + 4)));
  }
}

} // namespace

Int tma_coordinate(const Int& coordinate) {
  return cast(clamp(coordinate, -max_32_bit_index, max_32_bit_index), i32);
}

std::int64_t tma_staging_bytes(const Holders& holders, const BoxAccess& box,
                               const TileLayout& layout) {
  if (!layout.has_whole_sum_blocks() || !box.suits_tma() || box.corner().size() < 2 ||
      box.form().lanes * size_of(box.dtype()) < swizzle_piece_bytes || box.dtype() == boolean) {
    return 0;
  }
  // TMA takes no negative corner, so no box may start outside the tensor and end inside.
  const PlaneBoxes boxes(holders, layout, box.dtype());
  const auto row_bytes = static_cast<std::int64_t>(boxes.columns * size_of(box.dtype()));
  const bool is_on_grid = known_multiple(box.corner().back().value()) >= boxes.columns &&
                          known_multiple(box.corner().end()[-2].value()) >= staged_rows;
  return is_on_grid && row_bytes >= swizzle_piece_bytes
             ? boxes.planes * buffers_per_plane * staged_rows * row_bytes
             : 0;
}

void store_by_tma(const Holders& holders, const ir::Value& tensor, const BoxAccess& box,
                  const TileLayout& layout, std::span<const Number> pairs,
                  const Bool& is_streamed) {
  const Scope& s = holders.s;
  const PlaneBoxes boxes(holders, layout, box.dtype());
  const auto swizzle = static_cast<Swizzle>(
      std::countr_zero(boxes.columns * size_of(box.dtype()) / swizzle_piece_bytes));
  const TileFormat format{.rows = staged_rows, .columns = boxes.columns, .swizzle = swizzle};
  const int lanes = size_of(box.dtype()) == 2 && boxes.blocks % 2 == 0 ? 8 : 2;
  const int length = staged_rows * boxes.columns / lanes;
  std::vector<std::int64_t> extents(box.corner().size() - 2, 1);
  extents.insert(extents.end(), {staged_rows, boxes.columns});
  std::optional<TensorMap> map;
  std::optional<Shared<Number>> memory;
  holders.context.set_up([&] {
    map.emplace(Buffer<Number>(tensor), extents, swizzle);
    memory.emplace(s.shared(box.dtype(), boxes.planes * buffers_per_plane * length,
                            {.vector_size = lanes, .name = "boxes"}));
  });

  holders.context.start_store();
  const Bool issues = (s.unit_pos() % plane_units == 0) & boxes.is_first_copy();
  for (int i = 0; i < boxes.count; ++i) {
    // NOLINTBEGIN(bugprone-unchecked-optional-access): set_up has made both.
    const StridedTile buffer(*memory, ((boxes.plane() * buffers_per_plane) + (i % 2)) * length,
                             format);
    s.if_(issues, [&] {
      const bool follows_other_buffer = i > 0 || boxes.count % 2 == 0;
      wait_for_stores(s, StoreProgress::Read, follows_other_buffer ? 1 : 0);
    });
    s.plane_barrier();
    stage_pairs(holders, boxes, buffer, boxes.pairs_in(i, pairs));
    proxy_fence(s);
    s.plane_barrier();
    s.if_(issues, [&] {
      TensorMap::Corner corner;
      std::vector<Bool> tests{s.constant(true, boolean)};
      std::vector<Int> offsets(extents.size() - 2, holders.constant(0));
      offsets.push_back(boxes.row(i));
      offsets.push_back(boxes.column(i));
      for (std::size_t axis = 0; axis < extents.size(); ++axis) {
        const Int coordinate = tma_coordinate(box.corner()[axis] + offsets[axis]);
        corner.emplace_back(coordinate);
        tests.push_back(
            tests.back() & (coordinate >= 0) &
            (cast(coordinate, index_type) < Buffer<Number>(tensor).shape(static_cast<int>(axis))));
      }
      s.if_(tests.back() & is_streamed,
            [&] { map->store(buffer.panel(0), corner, CacheHint::Streaming); });
      s.if_(tests.back() & !is_streamed, [&] { map->store(buffer.panel(0), corner); });
      commit_stores(s);
    });
    // NOLINTEND(bugprone-unchecked-optional-access)
  }
}

std::int64_t row_staging_bytes(const Holders& holders, const BoxAccess& box,
                               const TileLayout& layout) {
  const auto size = static_cast<std::int64_t>(size_of(box.dtype()));
  if (!layout.has_whole_sum_blocks() || !box.form().has_dense_rows ||
      box.form().lanes * size >= swizzle_piece_bytes || holders.s.target().is_cpu()) {
    return 0;
  }
  const PlaneBoxes boxes(holders, layout, box.dtype());
  return boxes.planes * staged_rows * boxes.pitch() * size;
}

void store_along_rows(const Holders& holders, const BoxAccess& box, const TileLayout& layout,
                      std::span<const Number> pairs) {
  constexpr int stores_in_flight = 8;
  const Scope& s = holders.s;
  const PlaneBoxes boxes(holders, layout, box.dtype());
  const int pitch = boxes.pitch();
  const Shared<Number> memory =
      s.shared(box.dtype(), boxes.planes * staged_rows * pitch, {.name = "rows"});
  const Int first = boxes.plane() * (staged_rows * pitch);
  const Int own = first + (boxes.own_row() * pitch) + boxes.own_column();
  const Int unit = holders.digit({plane_units, 1});
  for (int i = 0; i < boxes.count; ++i) {
    s.plane_barrier();
    for (int k = 0; const Number& pair : boxes.pairs_in(i, pairs)) {
      const Int place = own + ((k % 2 * 8 * pitch) + (k / 2 * TileSum::block_columns));
      memory[place] = lane(pair, 0);
      memory[place + 1] = lane(pair, 1);
      ++k;
    }
    s.plane_barrier();
    const Int top = boxes.row(i) - boxes.own_row();
    const Int left = boxes.column(i) - boxes.own_column();
    const int rows_at_once = std::max(plane_units / boxes.columns, 1);
    const int rounds_in_row = std::max(boxes.columns / plane_units, 1);
    for (const Int above :
         s.range(0, staged_rows, rows_at_once).unroll(stores_in_flight / rounds_in_row)) {
      const Int row = above + quotient(unit, boxes.columns);
      for (int round = 0; round < rounds_in_row; ++round) {
        const Int column = modulo(unit, boxes.columns) + (round * plane_units);
        box.write(top + row, left + column, memory[first + (row * pitch) + column],
                  boxes.is_first_copy());
      }
    }
  }
}

} // namespace kiln::detail
