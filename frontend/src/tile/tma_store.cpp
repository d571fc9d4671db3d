// Each plane stores its own boxes of 16 rows, from two buffers in turn. So it waits for no other.
#include "frontend/src/tile/tma_store.hpp"

#include "ir/src/ops/geometry.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/tensor_map.hpp>
#include <kiln/frontend/tile_sum.hpp>

#include <bit>
#include <numeric>

namespace kiln::detail {
namespace {

constexpr int buffers_per_plane = 2;

/// The columns of a box: as many as the widest swizzle takes, and as divide those of a plane.
int box_columns(const TileLayout& layout, StorageType dtype) {
  return std::gcd(layout.columns.digits()[2].size * TileSum::block_columns,
                  line_bytes(Swizzle::Bytes128) / static_cast<int>(size_of(dtype)));
}

/// Two stores of one place could land in either order, so only a walk over tiles may repeat it.
bool runs_once_for_each_tile(const Holders& holders) {
  const Expansion& expansion = holders.context.expansion();
  const auto is_walk = [&](ValueId loop) {
    return std::ranges::any_of(holders.context.survey().walks, [&](const TileSurvey::Walk& walk) {
      return walk.shared.front() == loop;
    });
  };
  return std::ranges::all_of(expansion.open_blocks(), [&](Expansion::OpenBlock open) {
    const Op op = expansion.function()[open.owner].op;
    return op == Op::If || is_walk(open.owner);
  });
}

} // namespace

Int tma_coordinate(const Int& coordinate) {
  return cast(clamp(coordinate, -max_32_bit_index, max_32_bit_index), i32);
}

std::int64_t tma_staging_bytes(const Holders& holders, const ir::Value& tensor,
                               const BoxAccess& box, const TileLayout& layout) {
  if (!layout.has_whole_sum_blocks() || !box.suits_tma() || box.corner().size() < 2 ||
      holders.context.form_of(tensor).lanes * size_of(box.dtype()) < swizzle_piece_bytes ||
      box.dtype() == boolean || !runs_once_for_each_tile(holders)) {
    return 0;
  }
  // TMA takes no negative corner, so no box may start outside the tensor and end inside.
  const int columns = box_columns(layout, box.dtype());
  const auto row_bytes = static_cast<std::int64_t>(columns * size_of(box.dtype()));
  const bool is_on_grid = known_multiple(box.corner().back().value()) >= columns &&
                          known_multiple(box.corner().end()[-2].value()) >= TileSum::block_rows;
  const std::int64_t planes = holders.s.cube_dim().count() / plane_units;
  return is_on_grid && row_bytes >= swizzle_piece_bytes
             ? planes * buffers_per_plane * TileSum::block_rows * row_bytes
             : 0;
}

void store_by_tma(const Holders& holders, const ir::Value& tensor, const BoxAccess& box,
                  const TileLayout& layout, std::span<const Number> pairs) {
  const Scope& s = holders.s;
  const int columns = box_columns(layout, box.dtype());
  const auto swizzle =
      static_cast<Swizzle>(std::countr_zero(columns * size_of(box.dtype()) / swizzle_piece_bytes));
  const TileFormat format{.rows = TileSum::block_rows, .columns = columns, .swizzle = swizzle};
  const int buffer_pairs = format.rows * columns / 2;
  const std::int64_t planes = s.cube_dim().count() / plane_units;
  std::vector<std::int64_t> extents(box.corner().size() - 2, 1);
  extents.insert(extents.end(), {format.rows, columns});
  std::optional<TensorMap> map;
  std::optional<Shared<Number>> memory;
  holders.context.set_up([&] {
    map.emplace(Buffer<Number>(tensor), extents, swizzle);
    memory.emplace(s.shared(box.dtype(), planes * buffers_per_plane * buffer_pairs,
                            {.vector_size = 2, .name = "boxes"}));
  });

  const Int plane = cast(cast(s.unit_pos(), u32) / plane_units % planes, index_type);
  const Int own_row = holders.digit(sum_row_digits[0]);
  const Int own_column = holders.digit(sum_column_digits[1]) * 2;
  const Bool issues =
      (s.unit_pos() % plane_units == 0) & holders.is_first_copy(layout.unit_digits());
  const int blocks = columns / TileSum::block_columns;
  const int boxes_across = layout.runs_in_row() / blocks;
  const int boxes = layout.rows.registers() / 2 * boxes_across;
  for (int i = 0; i < boxes; ++i) {
    const int top = i / boxes_across * 2;
    const int left = i % boxes_across * blocks;
    // NOLINTBEGIN(bugprone-unchecked-optional-access): set_up has made both.
    const StridedTile buffer(*memory, ((plane * buffers_per_plane) + (i % 2)) * buffer_pairs,
                             format);
    s.if_(issues, [&] {
      const bool follows_other_buffer = i > 0 || boxes % 2 == 0;
      wait_for_stores(s, StoreProgress::Read, follows_other_buffer ? 1 : 0);
    });
    s.plane_barrier();
    for (int k = 0; k < 2 * blocks; ++k) {
      buffer[{own_row + (k % 2 * 8), own_column + (k / 2 * TileSum::block_columns)}] =
          pairs[((top + (k % 2)) * layout.runs_in_row()) + left + (k / 2)];
    }
    proxy_fence(s);
    s.plane_barrier();
    s.if_(issues, [&] {
      TensorMap::Corner corner;
      std::vector<Bool> tests{s.constant(true, boolean)};
      std::vector<Int> offsets(extents.size() - 2, holders.constant(0));
      offsets.push_back(holders.coordinate(layout.rows, top));
      offsets.push_back(holders.coordinate(layout.columns, 2 * left));
      for (std::size_t axis = 0; axis < extents.size(); ++axis) {
        const Int coordinate = tma_coordinate(box.corner()[axis] + offsets[axis]);
        corner.emplace_back(coordinate);
        tests.push_back(tests.back() & (coordinate >= 0));
      }
      s.if_(tests.back(), [&] { map->store(buffer.panel(0), corner); });
      commit_stores(s);
    });
    // NOLINTEND(bugprone-unchecked-optional-access)
  }
}

} // namespace kiln::detail
