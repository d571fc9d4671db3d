// A plane stages boxes of 16 rows in buffers of its own, so it waits for no other plane. It holds
// only 16 columns of a transposed sum, so a whole warpgroup stages that.
#include "frontend/src/tile/staged_store.hpp"

#include "frontend/src/tile/shared_tile.hpp"
#include "ir/src/ops/geometry.hpp"

#include <kiln/frontend/barriers.hpp>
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

/// TMA reads one while the team fills the other.
constexpr int buffers_per_team = 2;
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
        teams(holders.s.cube_dim().count() / plane_units), holders_(holders), layout_(layout) {}

  static constexpr int units = plane_units;
  static constexpr int rows = staged_rows;
  const int columns;
  const int blocks;
  const int count;
  const std::int64_t teams;

  /// With no swizzle, a gap moves each row to other banks.
  [[nodiscard]] int pitch() const { return columns + TileSum::block_columns; }
  [[nodiscard]] Int team() const {
    return cast(cast(holders_.s.unit_pos(), u32) / plane_units % teams, index_type);
  }
  /// The unit's first element in a box.
  [[nodiscard]] Int own_row() const { return holders_.digit(sum_row_digits[0]); }
  [[nodiscard]] Int own_column() const { return holders_.digit(sum_column_digits[1]) * 2; }
  void barrier() const { holders_.s.plane_barrier(); }
  [[nodiscard]] static int rows_of(int /*box*/) { return rows; }
  /// The coordinates of that in the tile.
  [[nodiscard]] Int row(int box) const { return holders_.coordinate(layout_.rows, top(box)); }
  [[nodiscard]] Int column(int box) const {
    return holders_.coordinate(layout_.columns, 2 * left(box));
  }

  /// The unit's pairs in a box: the upper and the lower of each block of 8 columns.
  [[nodiscard]] std::vector<Number> pairs_in(int box, std::span<const Number> pairs) const {
    std::vector<Number> own;
    own.reserve(std::size_t{2} * blocks);
    for (int k = 0; k < 2 * blocks; ++k) {
      own.push_back(pairs[((top(box) + (k % 2)) * layout_.runs_in_row()) + left(box) + (k / 2)]);
    }
    return own;
  }

  /// A buffer with vectors of 16 bytes takes four blocks at a time.
  void stage(int box, std::span<const Number> runs, const StridedTile& buffer) const {
    const std::vector<Number> pairs = pairs_in(box, runs);
    if (buffer.vector_size() == 2) {
      for (int k = 0; k < std::ssize(pairs); ++k) {
        vector_at(buffer, {own_row(), k % 2 * 8}, {own_column(), k / 2 * TileSum::block_columns}) =
            pairs[k];
      }
      return;
    }
    const Int line = holders_.digit({staged_rows, 1});
    const Int block = holders_.digit({2, staged_rows});
    for (int k = 0; k < std::ssize(pairs); k += 4) {
      store_matrices(buffer[{line, (block + (k / 2)) * TileSum::block_columns}],
                     join(std::vector(pairs.begin() + k, pairs.begin() + k + 4)));
    }
  }

private:
  [[nodiscard]] int top(int box) const { return box * blocks / layout_.runs_in_row() * 2; }
  [[nodiscard]] int left(int box) const { return box * blocks % layout_.runs_in_row(); }

  const Holders& holders_;
  const TileLayout& layout_;
};

/// A warpgroup's share of a transposed sum of 16-bit numbers, cut into boxes.
class WarpgroupBoxes {
public:
  static bool fit(const Holders& holders, const TileLayout& layout, StorageType dtype) {
    const std::vector<Digit>& across = layout.columns.digits();
    return layout.transposed().has_whole_sum_blocks() && size_of(dtype) == 2 &&
           holders.teams.first % units == 0 && holders.teams.size % units == 0 &&
           across.size() > 2 && across[1].size == 2 && across[2].pitch == plane_units &&
           across[2].size % (units / plane_units) == 0 && layout.rows.digits()[2].size % 2 == 0;
  }

  WarpgroupBoxes(const Holders& holders, const TileLayout& layout)
      : teams(holders.s.cube_dim().count() / units), holders_(holders), layout_(layout) {
    for (int band = 0; band < layout.columns.registers(); band += 2) {
      // Rows are neighbours only within the first digit of registers.
      const int stretch = 2 * layout.rows.digits()[2].size;
      for (int first = 0; first < layout.rows.registers();
           first += boxes_.back().squares * square) {
        boxes_.push_back(
            {first, band, std::min((stretch - (first % stretch)) / square, rows / staged_rows)});
      }
    }
    count = static_cast<int>(boxes_.size());
  }

  static constexpr int units = warpgroup_units;
  /// More would cost the largest tiles a stage.
  static constexpr int rows = 2 * staged_rows;
  static constexpr int columns = 64;
  int count;
  const std::int64_t teams;

  [[nodiscard]] Int team() const { return holders_.context.warpgroup() % teams; }
  void barrier() const {
    const UnitGroups all{0, units, static_cast<int>(teams)};
    named_barrier(holders_.s,
                  holders_.context.barrier_numbers(all, all.count, holders_.at) + team(), units);
  }
  [[nodiscard]] int rows_of(int box) const { return boxes_[box].squares * staged_rows; }
  [[nodiscard]] Int row(int box) const {
    return holders_.coordinate(layout_.rows, boxes_[box].top);
  }
  [[nodiscard]] Int column(int box) const {
    return holders_.coordinate(layout_.columns, boxes_[box].left);
  }

  /// Each instruction transposes a plane's four blocks of 16 rows and 16 columns.
  void stage(int box, std::span<const Number> elements, const StridedTile& buffer) const {
    const int width = layout_.columns.registers();
    const Int line = holders_.digit({8, 1}) + (holders_.digit({2, 16}) * 8);
    const Int along = (holders_.digit({2, 8}) * 8) + (holders_.digit({4, plane_units}) * 16);
    for (int i = 0; i < boxes_[box].squares; ++i) {
      const int first = ((boxes_[box].top + (i * square)) * width) + boxes_[box].left;
      std::vector<Number> lanes;
      for (const int down : {0, 1, 0, 1, 2, 3, 2, 3}) {
        lanes.push_back(elements[first + (down * width) + (lanes.size() / 2 % 2)]);
      }
      store_matrices(buffer[{line + (i * staged_rows), along}], join(lanes),
                     MatrixOrder::ColumnMajor);
    }
  }

private:
  /// A unit's registers down 16 rows.
  static constexpr int square = 4;

  /// Its first registers along each axis, and its height.
  struct Place {
    int top;
    int left;
    int squares;
  };

  const Holders& holders_;
  const TileLayout& layout_;
  std::vector<Place> boxes_;
};

/// TMA takes no negative corner, so no box may start outside the tensor and end inside.
template <class Boxes> std::int64_t staging_bytes(const Boxes& boxes, const BoxAccess& box) {
  const auto row_bytes = static_cast<std::int64_t>(boxes.columns * size_of(box.dtype()));
  const bool is_on_grid = known_multiple(box.corner().back().value()) >= boxes.columns &&
                          known_multiple(box.corner().end()[-2].value()) >= staged_rows;
  return is_on_grid && row_bytes >= swizzle_piece_bytes
             ? boxes.teams * buffers_per_team * boxes.rows * row_bytes
             : 0;
}

/// Starts to store 16 staged rows, unless they lie outside the tensor.
void store_rows(Scope& s, const TensorMap& map, const Buffer<Number>& tensor,
                const std::vector<Int>& coords, const StridedTile& rows, const TmaWrite& write) {
  TensorMap::Corner corner;
  std::vector<Bool> tests{s.constant(true, boolean)};
  for (int axis = 0; axis < std::ssize(coords); ++axis) {
    const Int coordinate = tma_coordinate(coords[axis]);
    corner.emplace_back(coordinate);
    tests.push_back(tests.back() & (coordinate >= 0) &
                    (cast(coordinate, index_type) < tensor.shape(axis)));
  }
  const auto copy = write.adds ? &TensorMap::add : &TensorMap::store;
  s.if_(tests.back() & write.is_streamed,
        [&] { (map.*copy)(rows.panel(0), corner, CacheHint::Streaming); });
  s.if_(tests.back() & !write.is_streamed,
        [&] { (map.*copy)(rows.panel(0), corner, CacheHint::Default); });
}

template <class Boxes>
void store_boxes(const Holders& holders, const Boxes& boxes, const Buffer<Number>& tensor,
                 const BoxAccess& box, const TileLayout& layout, std::span<const Number> runs,
                 const TmaWrite& write) {
  Scope& s = holders.s;
  const auto swizzle = static_cast<Swizzle>(
      std::countr_zero(boxes.columns * size_of(box.dtype()) / swizzle_piece_bytes));
  const TileFormat format{.rows = boxes.rows, .columns = boxes.columns, .swizzle = swizzle};
  const int lanes = size_of(box.dtype()) == 2 && boxes.columns % 16 == 0 ? 8 : 2;
  const int length = boxes.rows * boxes.columns / lanes;
  std::vector<std::int64_t> extents(box.corner().size() - 2, 1);
  extents.insert(extents.end(), {staged_rows, boxes.columns});
  std::optional<TensorMap> map;
  std::optional<Shared<Number>> memory;
  holders.context.set_up([&] {
    map.emplace(tensor, extents, swizzle);
    memory.emplace(s.shared(box.dtype(), boxes.teams * buffers_per_team * length,
                            {.vector_size = lanes, .name = "boxes"}));
  });

  holders.context.start_store();
  const Bool issues =
      (s.unit_pos() % boxes.units == 0) & holders.is_first_copy(layout.unit_digits());
  for (int i = 0; i < boxes.count; ++i) {
    // NOLINTBEGIN(bugprone-unchecked-optional-access): set_up has made both.
    const StridedTile buffer(*memory, ((boxes.team() * buffers_per_team) + (i % 2)) * length,
                             format);
    s.if_(issues, [&] {
      const bool follows_other_buffer = i > 0 || boxes.count % 2 == 0;
      wait_for_stores(s, StoreProgress::Read, follows_other_buffer ? 1 : 0);
    });
    boxes.barrier();
    boxes.stage(i, runs, buffer);
    proxy_fence(s);
    boxes.barrier();
    s.if_(issues, [&] {
      for (int part = 0; part * staged_rows < boxes.rows_of(i); ++part) {
        std::vector<Int> coords(box.corner().begin(), box.corner().end() - 2);
        coords.push_back(box.corner().end()[-2] + (boxes.row(i) + (part * staged_rows)));
        coords.push_back(box.corner().back() + boxes.column(i));
        store_rows(s, *map, tensor, coords, buffer.part({part, 0}, staged_rows, boxes.columns),
                   write);
      }
      commit_stores(s);
    });
    // NOLINTEND(bugprone-unchecked-optional-access)
  }
}

} // namespace

Int tma_coordinate(const Int& coordinate) {
  return cast(clamp(coordinate, -max_32_bit_index, max_32_bit_index), i32);
}

std::int64_t tma_staging_bytes(const Holders& holders, const BoxAccess& box,
                               const TileLayout& layout) {
  if (!box.suits_tma() || box.corner().size() < 2 ||
      box.form().lanes * size_of(box.dtype()) < swizzle_piece_bytes || box.dtype() == boolean) {
    return 0;
  }
  if (layout.has_whole_sum_blocks()) {
    return staging_bytes(PlaneBoxes(holders, layout, box.dtype()), box);
  }
  return WarpgroupBoxes::fit(holders, layout, box.dtype())
             ? staging_bytes(WarpgroupBoxes(holders, layout), box)
             : 0;
}

void store_by_tma(const Holders& holders, const ir::Value& tensor, const BoxAccess& box,
                  const TileLayout& layout, std::span<const Number> runs, const TmaWrite& write) {
  const auto store_in = [&](const auto& boxes) {
    store_boxes(holders, boxes, Buffer<Number>(tensor), box, layout, runs, write);
  };
  layout.has_whole_sum_blocks() ? store_in(PlaneBoxes(holders, layout, box.dtype()))
                                : store_in(WarpgroupBoxes(holders, layout));
}

std::int64_t row_staging_bytes(const Holders& holders, const BoxAccess& box,
                               const TileLayout& layout) {
  const auto size = static_cast<std::int64_t>(size_of(box.dtype()));
  if (!layout.has_whole_sum_blocks() || !box.form().has_dense_rows ||
      box.form().lanes * size >= swizzle_piece_bytes || holders.s.target().is_cpu()) {
    return 0;
  }
  const PlaneBoxes boxes(holders, layout, box.dtype());
  return boxes.teams * staged_rows * boxes.pitch() * size;
}

void store_along_rows(const Holders& holders, const BoxAccess& box, const TileLayout& layout,
                      std::span<const Number> pairs) {
  constexpr int stores_in_flight = 8;
  const Scope& s = holders.s;
  const PlaneBoxes boxes(holders, layout, box.dtype());
  const int pitch = boxes.pitch();
  const Shared<Number> memory =
      s.shared(box.dtype(), boxes.teams * staged_rows * pitch, {.name = "rows"});
  const Int first = boxes.team() * (staged_rows * pitch);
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
                  holders.is_first_copy(layout.unit_digits()));
      }
    }
  }
}

} // namespace kiln::detail
