// A conversion goes through shared memory, where a spare vector after each row avoids bank
// conflicts.
#include "frontend/src/tile/exchange.hpp"

#include "frontend/src/hardware/tile_rules.hpp"

#include <kiln/frontend/divisor.hpp>
#include <kiln/frontend/vectors.hpp>

#include <numeric>

namespace kiln {
namespace detail {
namespace {

int exchanged_lanes(const Holders& holders, const Tile& tile, int lanes) {
  const std::size_t bytes = size_of(tile.dtype() == index_type ? i64 : tile.dtype());
  return std::min(
      {layout_of(holders, tile).columns.run(), lanes, static_cast<int>(widest_access / bytes)});
}

} // namespace

TileExchange::TileExchange(const Holders& holders, const Tile& tile, int lanes)
    : holders_(holders), lanes_(exchanged_lanes(holders, tile, lanes)),
      pitch_((tile.shape().columns / lanes_) | 1), length_(tile.shape().rows * pitch_),
      memory_(holders.s.shared(tile.dtype(), std::int64_t{length_} * holders.teams.count,
                               {.vector_size = lanes_, .name = "exchange"})) {
  holders.context.require_whole_team("a conversion", holders.at);
  const TileLayout layout = layout_of(holders, tile);
  const std::vector<Number> runs = runs_in(holders, tile, layout);
  const Bool is_first = holders.is_first_copy(layout.unit_digits());
  const int length = layout.columns.run();
  auto run = runs.begin();
  walk_runs(layout, [&](int row, int column) {
    const Number whole = splat(*run++, length);
    holders.s.if_(is_first & holders.is_element(layout.rows, row) &
                      holders.is_element(layout.columns, column),
                  [&] {
                    for (int k = 0; k < length; k += lanes_) {
                      vector_at(holders.clamped(layout.rows, row),
                                holders.clamped(layout.columns, column, length) + k) =
                          lanes_ == length ? whole : lane_slice(whole, k, k + lanes_);
                    }
                  });
  });
  holders.barrier();
}

Place<Number> TileExchange::vector_at(const Int& row, const Int& column) const {
  const Int first = holders_.team_pos() * length_;
  return memory_[first + (row * pitch_) + quotient(column, lanes_)];
}

Number TileExchange::read(const Int& row, const Int& column, int count) const {
  std::vector<Number> parts;
  for (int k = 0; k < count; k += lanes_) {
    parts.emplace_back(vector_at(row, column + k));
  }
  return join(parts);
}

Tile converted(const Holders& holders, const Tile& tile, const TileLayout& layout) {
  const std::optional<TileLayout>& own = tile.data()->layout;
  if (!own || *own == layout) {
    return make_tile(holders, tile.shape(), layout, runs_in(holders, tile, layout));
  }
  const int lanes = layout.columns.run();
  const TileExchange exchange(holders, tile, lanes);
  std::vector<Number> runs;
  walk_runs(layout, [&](int row, int column) {
    const Int down = holders.clamped(layout.rows, row);
    runs.push_back(exchange.read(down, holders.clamped(layout.columns, column, lanes), lanes));
  });
  exchange.finish();
  return make_tile(holders, tile.shape(), layout, runs);
}

Tile with_longer_runs(const Holders& holders, const Tile& tile) {
  constexpr int blocks = 4;
  const std::optional<TileLayout>& own = tile.data()->layout;
  if (!own || !own->has_whole_sum_blocks() || own->columns.digits()[2].size % blocks != 0) {
    return tile;
  }
  std::vector<Digit> digits = own->columns.digits();
  digits[0].size *= blocks;
  digits[2].size /= blocks;
  const std::vector<Number> pairs = runs_in(holders, tile, *own);
  std::vector<Number> runs;
  for (auto first = pairs.begin(); first != pairs.end(); first += blocks) {
    runs.push_back(tiles::trade_runs(holders.s, {first, first + blocks}));
  }
  return make_tile(holders, tile.shape(), {own->rows, {own->columns.extent(), digits}}, runs);
}

} // namespace detail

Tile convert(const Tile& x, const Tile& like, Location at) {
  const detail::Holders holders = detail::holders_of(x, at);
  require_broadcast(holders, x.shape(), like.shape(), "tile");
  return converted(holders, x, layout_of(holders, like).of_operand(x.shape()));
}

} // namespace kiln
