// Layouts flow forwards only: a result takes an operand's, and a formula takes any.
#include "frontend/src/tile/tile_data.hpp"

#include "frontend/src/tile/exchange.hpp"
#include "ir/src/fail.hpp"

#include <kiln/frontend/vectors.hpp>

namespace kiln::detail {
namespace {

bool is_vector(TileShape shape) { return shape.rows == 1 || shape.columns == 1; }

std::string describe_tile(const TileData& tile) {
  return fmt::format("the tile of {} made at {}", to_string(tile.shape), to_string(tile.at));
}

void require_own_team(const Holders& holders, const TileData& tile) {
  if (tile.layout && tile.teams != holders.teams) {
    fail(ErrorKind::InvalidKernel, holders.at,
         "{} is held by another team, of {} units; pass it through memory, or make it in this one",
         describe_tile(tile), tile.teams.size);
  }
}

} // namespace

Tile make_tile(const Holders& holders, TileShape shape, const TileLayout& layout,
               const std::vector<Number>& runs) {
  TileData data{holders.s.builder(), shape,         runs.front().dtype(),
                holders.at,          holders.teams, layout};
  holders.admit(layout, data.dtype);
  const int lanes = layout.columns.run();
  for (const Number& run : runs) {
    if (run.vector_size() != 1 && run.vector_size() != lanes) {
      fail(ErrorKind::InvalidKernel, holders.at,
           "each element of a tile is one number, and this would give it more or fewer; use "
           "scalars, and reinterpret only as a dtype of the same size");
    }
    data.runs.push_back(splat(run, lanes));
  }
  return Tile(std::make_shared<const TileData>(std::move(data)));
}

Tile tile_of_elements(const Holders& holders, TileShape shape, const TileLayout& layout,
                      const std::vector<Number>& elements) {
  return make_tile(holders, shape, layout, join_runs(elements, layout));
}

std::vector<Number> split_runs(const std::vector<Number>& runs, const TileLayout& layout) {
  std::vector<Number> elements;
  for (const Number& run : runs) {
    for (int k = 0; k < layout.columns.run(); ++k) {
      elements.push_back(run.vector_size() == 1 ? run : lane(run, k));
    }
  }
  return elements;
}

std::vector<Number> join_runs(const std::vector<Number>& elements, const TileLayout& layout) {
  std::vector<Number> runs;
  for (auto first = elements.begin(); first != elements.end(); first += layout.columns.run()) {
    runs.push_back(join(std::vector(first, first + layout.columns.run())));
  }
  return runs;
}

TileShape common_shape(std::span<const TileOperand> operands) {
  TileShape shape{1};
  for (const TileOperand& operand : operands) {
    if (operand.data() == nullptr) {
      continue;
    }
    const TileData& tile = *operand.data();
    for (const TileOperand& other : operands) {
      const auto clash = [](int a, int b) { return a != b && a != 1 && b != 1; };
      if (other.data() != nullptr && (clash(tile.shape.rows, other.data()->shape.rows) ||
                                      clash(tile.shape.columns, other.data()->shape.columns))) {
        fail(ErrorKind::InvalidKernel, operand.location(),
             "{} and {} do not broadcast; give each axis one extent, or an extent of 1",
             describe_tile(tile), describe_tile(*other.data()));
      }
    }
    shape.rows = std::max(shape.rows, tile.shape.rows);
    shape.columns = std::max(shape.columns, tile.shape.columns);
    shape.rank = std::max(shape.rank, tile.shape.rank);
  }
  return shape;
}

void require_broadcast(const Holders& holders, TileShape own, TileShape shape,
                       std::string_view what) {
  if ((own.rows != 1 && own.rows != shape.rows) ||
      (own.columns != 1 && own.columns != shape.columns)) {
    fail(ErrorKind::InvalidKernel, holders.at,
         "a tile of {} does not broadcast to this {} of {}; give each axis that extent, or an "
         "extent of 1",
         to_string(own), what, to_string(shape));
  }
}

TileLayout layout_of(const Holders& holders, const Tile& tile) {
  const TileOperand operand(tile, holders.at);
  return common_layout(holders, {&operand, 1}, tile.shape());
}

TileLayout common_layout(const Holders& holders, std::span<const TileOperand> operands,
                         TileShape shape) {
  for (const TileOperand& operand : operands) {
    const TileData* const tile = operand.data().get();
    if (tile != nullptr && tile->layout && tile->shape.rows == shape.rows &&
        tile->shape.columns == shape.columns) {
      require_own_team(holders, *tile);
      return *tile->layout;
    }
  }
  TileLayout layout = TileLayout::coalesced(shape, holders.teams.size);
  holders.admit(layout, f32);
  return layout;
}

const TileOperand& first_tile(std::span<const TileOperand> operands) {
  const auto found =
      std::ranges::find_if(operands, [](auto& each) { return each.data() != nullptr; });
  if (found == operands.end()) {
    fail(ErrorKind::InvalidKernel, operands.front().location(), "give at least one tile");
  }
  return *found;
}

Location owner_of(std::span<const TileOperand> operands, const TileLayout& layout) {
  const auto found = std::ranges::find_if(operands, [&](const TileOperand& each) {
    return each.data() != nullptr && each.data()->layout == layout;
  });
  return found == operands.end() ? Location{} : found->data()->at;
}

std::vector<Number> RunFinder::runs_of(const Tile& tile, const TileLayout& layout) {
  const TileData& data = *tile.data();
  if (data.layout) {
    return runs_in(holders, tile, layout, owner_);
  }
  for (auto [known, end] = expanded_.equal_range(&data); known != end; ++known) {
    if (known->second.first == layout) {
      return known->second.second;
    }
  }
  return expanded_.emplace(&data, std::pair{layout, data.formula(*this, layout)})->second.second;
}

std::vector<Number> runs_in(const Holders& holders, const Tile& tile, const TileLayout& layout,
                            Location owner) {
  const TileData& data = *tile.data();
  if (!data.layout) {
    return RunFinder(holders, owner).runs_of(tile, layout);
  }
  require_own_team(holders, data);
  const TileLayout wanted = layout.of_operand(data.shape);
  if (*data.layout != wanted) {
    if (!is_vector(data.shape)) {
      fail(ErrorKind::InvalidKernel, holders.at,
           "{} is spread over the units in another way than the one made at {}; move its elements "
           "with convert(x, like), or load it with load_like",
           describe_tile(data), to_string(owner));
    }
    return runs_in(holders, converted(holders, tile, wanted), layout);
  }
  const bool has_rows = wanted.rows == layout.rows;
  const bool has_columns = wanted.columns == layout.columns;
  std::vector<Number> runs;
  walk_runs(layout, [&](int row, int column) {
    const Number& run = data.runs[((has_rows ? row : 0) * wanted.runs_in_row()) +
                                  (has_columns ? column / wanted.columns.run() : 0)];
    // Padding may hold anything, and some integers make arithmetic fault.
    const bool may_fault =
        kind_of(data.dtype) == Kind::Int && (layout.rows.is_padded() || layout.columns.is_padded());
    runs.push_back(may_fault ? select(holders.is_element(layout.rows, row) &
                                          holders.is_element(layout.columns, column),
                                      run, 1)
                             : run);
  });
  return runs;
}

std::vector<Number> elements_in(const Holders& holders, const Tile& tile, const TileLayout& layout,
                                Location owner) {
  return split_runs(runs_in(holders, tile, layout, owner), layout);
}

Tile formula_tile(const ir::Builder& builder, TileShape shape, StorageType dtype,
                  TileData::Formula formula, Location at) {
  const Holders holders(builder, at);
  return Tile(std::make_shared<const TileData>(TileData{.builder = builder,
                                                        .shape = shape,
                                                        .dtype = dtype,
                                                        .at = at,
                                                        .formula = std::move(formula)}));
}

Tile repeated(const Number& value, TileShape shape, Location at) {
  const auto formula = [=](RunFinder& /*finder*/, const TileLayout& layout) {
    return std::vector(std::size_t{1} * layout.rows.registers() * layout.runs_in_row(), value);
  };
  return formula_tile(value.value().builder(), shape, value.dtype(), formula, at);
}

Tile as_tile(const Holders& holders, const TileOperand& operand, StorageType dtype) {
  if (operand.data() != nullptr) {
    return Tile(operand.data());
  }
  const Number value(operand.term().expand(holders.s.builder(), dtype));
  if (value.vector_size() != 1) {
    fail(ErrorKind::InvalidKernel, holders.at,
         "a tile goes with tiles and scalars, not with {}; take one lane of it",
         to_string(value.value().type()));
  }
  return repeated(value, {1}, holders.at);
}

} // namespace kiln::detail
