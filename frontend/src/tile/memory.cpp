// Loads, stores and atomics of whole tiles.
#include "frontend/src/tile/box.hpp"
#include "frontend/src/tile/exchange.hpp"
#include "frontend/src/tile/staged_store.hpp"
#include "ir/src/fail.hpp"

#include <kiln/frontend/vectors.hpp>

namespace kiln {
namespace detail {
namespace {

/// Memory moves in sectors of this size, so a plane should write at least that much of a row.
constexpr std::size_t sector_bytes = 32;
/// A larger tile is stored as it lies, since its conversion might not fit beside a pipeline.
constexpr std::size_t most_converted_bytes = std::size_t{32} << 10;

Box box_at(const TilePlace& place, TileShape shape) {
  return {place.corner, place.shape.value_or(shape), place.ends};
}

/// A row's number, such that adding a corner cannot overflow. One that is too far stays outside.
Int within_reach(const Int& row) {
  constexpr std::int64_t farthest = std::int64_t{1} << 60;
  if (row.dtype() == u64) {
    return min(row, farthest);
  }
  return row.dtype() == i64 ? clamp(row, -farthest, farthest) : row;
}

/// `row_of(position)` is the box's row for each of a unit's rows.
Tile load_rows(const Holders& holders, const TileMemory& from, const Box& box,
               const TileLayout& layout, const Term& fill, llvm::function_ref<Int(int)> row_of) {
  holders.context.require_whole_team("a load of a tile", holders.at);
  const BoxAccess access(holders, from, box);
  holders.admit(layout, access.dtype());
  holders.context.access_order().add(from.array, AccessOrder::Use::Load);
  const Number outside(fill.expand(holders.s.builder(), access.dtype()));
  if (outside.value().type() != ir::Type{.dtype = access.dtype()}) {
    fail(ErrorKind::InvalidKernel, holders.at,
         "the fill of a load is one {}, not {}; convert it with cast", name_of(access.dtype()),
         to_string(outside.value().type()));
  }
  std::vector<Number> runs;
  walk_runs(layout, [&](int row, int column) {
    const Bool is_element =
        holders.is_element(layout.rows, row) & holders.is_element(layout.columns, column);
    runs.push_back(access.read(row_of(row), holders.coordinate(layout.columns, column),
                               layout.columns.run(), is_element, outside));
  });
  return make_tile(holders, box.shape, layout, runs);
}

Tile load_box(const Holders& holders, const TileMemory& from, const Box& box,
              const TileLayout& layout, const Term& fill) {
  return load_rows(holders, from, box, layout, fill,
                   [&](int row) { return holders.coordinate(layout.rows, row); });
}

/// The neighbours in a row that one instruction of a plane stores.
int stored_neighbours(const AxisLayout& columns) {
  std::span digits = columns.digits();
  int count = 1;
  if (!digits.empty() && digits.front().is_register()) {
    count = digits.front().size;
    digits = digits.subspan(1);
  }
  return count * (!digits.empty() && digits.front().is_within_plane() ? digits.front().size : 1);
}

/// The tile in a layout that stores whole sectors, if that is cheap to get.
Tile laid_out_for_store(const Holders& holders, const Tile& tile) {
  const TileLayout layout = layout_of(holders, tile);
  const TileShape shape = tile.shape();
  const std::size_t bytes = size_of(tile.dtype());
  const int neighbours = stored_neighbours(layout.columns);
  if (neighbours * bytes >= sector_bytes || neighbours >= shape.columns) {
    return tile;
  }
  if (layout.has_whole_sum_blocks()) {
    return with_longer_runs(holders, tile);
  }
  const bool is_small = bytes * shape.rows * shape.columns <= most_converted_bytes;
  return is_small ? converted(holders, tile, TileLayout::coalesced(shape, holders.teams.size))
                  : tile;
}

/// The tile, broadcast to the box's shape. Throws unless the memory can take it.
Tile filling(const Holders& holders, const TileMemory& to, const Box& box, const Tile& tile) {
  holders.context.require_whole_team("a store of a tile", holders.at);
  const TileOperand operand(tile, holders.at);
  require_broadcast(holders, tile.shape(), box.shape, "box");
  if (tile.dtype() != to.array.type().dtype) {
    fail(ErrorKind::InvalidKernel, holders.at,
         "cannot store a tile of {0} in memory of {1}; convert it with cast(x, {1})",
         name_of(tile.dtype()), name_of(to.array.type().dtype));
  }
  const TileLayout layout = common_layout(holders, {&operand, 1}, box.shape);
  return make_tile(holders, box.shape, layout, runs_in(holders, tile, layout));
}

/// Calls `write(row, column, run, is_wanted)` for each run. Of a run's copies, only one is wanted.
template <class Write>
void write_runs(const Holders& holders, const Tile& tile, const Write& write) {
  const TileLayout layout = layout_of(holders, tile);
  const Bool is_first = holders.is_first_copy(layout.unit_digits());
  auto run = tile.data()->runs.begin();
  walk_runs(layout, [&](int row, int column) {
    const Bool is_wanted = is_first & holders.is_element(layout.rows, row) &
                           holders.is_element(layout.columns, column);
    write(holders.coordinate(layout.rows, row), holders.coordinate(layout.columns, column), *run++,
          is_wanted);
  });
}

/// Expands a write so that it follows the team's earlier loads and stores, and precedes later ones.
void in_order(const Holders& holders, const TileMemory& to, AccessOrder::Use use,
              llvm::function_ref<void()> write) {
  const auto add_barrier = [&] {
    const ValueId first = holders.context.expansion().next_id();
    holders.barrier();
    return IdRange{first, holders.context.expansion().next_id()};
  };
  const IdRange before = add_barrier();
  write();
  holders.context.access_order().add(to.array, use, {before, add_barrier()});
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

/// What a store that nothing in the kernel follows up says of itself.
struct FinalStore {
  Bool is_streamed;
};

/// Whether the settings send the kernel's next store through shared memory.
bool is_next_staged(TileContext& context) {
  const std::size_t number = context.survey().stores.size();
  const std::vector<bool>& staged = context.settings().staged_stores;
  return number < staged.size() && staged[number];
}

void store_tile(const TileMemory& to, const TilePlace& place, const Tile& tile,
                const std::optional<FinalStore>& final, Location at) {
  const Holders holders = holders_of(tile, at);
  TileContext& context = holders.context;
  const ValueId first = context.expansion().next_id();
  const Box box = box_at(place, tile.shape());
  const BoxAccess access(holders, to, box);
  const Tile whole = filling(holders, to, box, tile);
  const TileLayout layout = layout_of(holders, whole);

  const bool may_be_late =
      final.has_value() || (!access.form().is_aliased && runs_once_for_each_tile(holders));
  const std::int64_t for_tma = may_be_late ? tma_staging_bytes(holders, access, layout) : 0;
  const bool is_staged = is_next_staged(context);
  in_order(holders, to, AccessOrder::Use::Store, [&] {
    if (is_staged && for_tma > 0) {
      store_by_tma(
          holders, to.array, access, layout, whole.data()->runs,
          {.adds = false,
           .is_streamed = final ? final->is_streamed : holders.s.constant(false, boolean)});
    } else if (is_staged && row_staging_bytes(holders, access, layout) > 0) {
      store_along_rows(holders, access.by_element(), layout, whole.data()->runs);
    } else {
      write_runs(holders, laid_out_for_store(holders, whole),
                 [&](const auto&... run) { access.write(run...); });
    }
  });
  context.survey().stores.push_back(
      {.tensor = Expansion::id_of(to.array),
       .instructions = {first, context.expansion().next_id()},
       .staging_bytes = for_tma > 0 ? for_tma : row_staging_bytes(holders, access, layout),
       .is_for_tma = for_tma > 0,
       .is_final = final.has_value()});
}

} // namespace

void update_atomically(ir::Op op, const TileMemory& to, const TilePlace& place, const Tile& tile,
                       Location at) {
  const Holders holders = holders_of(tile, at);
  TileContext& context = holders.context;
  const ValueId first = context.expansion().next_id();
  const Box box = box_at(place, tile.shape());
  const BoxAccess access(holders, to, box);
  const Tile whole = filling(holders, to, box, tile);
  const TileLayout layout = layout_of(holders, whole);
  // Additions may land in any order, so even a loop may leave them to TMA.
  const bool may_be_late = op == Op::AtomicAdd && tile.dtype() == f32 && !access.form().is_aliased;
  const std::int64_t for_tma = may_be_late ? tma_staging_bytes(holders, access, layout) : 0;
  in_order(holders, to, AccessOrder::Use::Atomic, [&] {
    if (is_next_staged(context) && for_tma > 0) {
      store_by_tma(holders, to.array, access, layout, whole.data()->runs,
                   {.adds = true, .is_streamed = holders.s.constant(false, boolean)});
    } else {
      write_runs(holders, whole, [&](const auto&... run) { access.update(op, run...); });
    }
  });
  context.survey().stores.push_back({.tensor = Expansion::id_of(to.array),
                                     .instructions = {first, context.expansion().next_id()},
                                     .staging_bytes = for_tma,
                                     .is_for_tma = true});
}

} // namespace detail

using detail::Holders;
using detail::TileLayout;

Tile load(const detail::TileMemory& from, const Box& box, Operand<Kind::Number> fill) {
  const Holders holders(from.array.builder(), fill.location());
  return detail::load_box(holders, from, box, TileLayout::coalesced(box.shape, holders.teams.size),
                          fill);
}

Tile load_like(const Tile& like, const detail::TileMemory& from, const detail::TilePlace& place,
               Operand<Kind::Number> fill) {
  const Holders holders(from.array.builder(), fill.location());
  const Box box = detail::box_at(place, like.shape());
  require_broadcast(holders, box.shape, like.shape(), "tile");
  return detail::load_box(holders, from, box, layout_of(holders, like).of_operand(box.shape), fill);
}

Tile gather(const detail::TileMemory& from, const Box& box, const Tile& rows,
            Operand<Kind::Number> fill) {
  const Holders holders(from.array.builder(), fill.location());
  const Tile column = rows.shape().rank == 1 ? rows.transposed(holders.at) : rows;
  if (kind_of(rows.dtype()) != Kind::Int || box.corner.size() < 2 || box.shape.rank < 2 ||
      column.shape() != TileShape{box.shape.rows, 1}) {
    fail(ErrorKind::InvalidKernel, holders.at,
         "gather takes a box of two axes, and a column of integers with one for each row, not {} "
         "and {} of {}",
         to_string(box.shape), to_string(rows.shape()), name_of(rows.dtype()));
  }
  const TileLayout layout = TileLayout::coalesced(box.shape, holders.teams.size);
  holders.admit(layout, from.array.type().dtype);
  const std::vector<Number> indices = runs_in(holders, column, layout.of_operand(column.shape()));
  return detail::load_rows(holders, from, box, layout, fill, [&](int row) {
    return Coords(detail::within_reach(indices[row].as<Int>()))
        .expand_origin(holders.s.builder())
        .front();
  });
}

void store(const detail::TileMemory& to, const detail::TilePlace& place, const Tile& tile,
           Location at) {
  detail::store_tile(to, place, tile, std::nullopt, at);
}

void store_final(const detail::TileMemory& to, const detail::TilePlace& place, const Tile& tile,
                 Operand<Kind::Bool> is_streamed) {
  detail::store_tile(to, place, tile,
                     detail::FinalStore{Bool(is_streamed.expand(tile.data()->builder, boolean))},
                     is_streamed.location());
}

} // namespace kiln
