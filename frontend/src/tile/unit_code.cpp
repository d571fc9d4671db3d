// Runs a user's unit-level code on each element of some tiles, or on each run.
#include "frontend/src/tile/tile_data.hpp"
#include "ir/src/fail.hpp"

#include <kiln/frontend/vectors.hpp>

namespace kiln {
namespace detail {
namespace {

/// Calls `visit(is an element, its value in each operand)` for each register of their layout.
TileLayout for_each_register(const Holders& holders, std::span<const TileOperand> operands,
                             llvm::function_ref<void(const Bool&, const Fields&)> visit) {
  TileLayout layout = common_layout(holders, operands, common_shape(operands));
  std::vector<std::vector<Number>> values;
  for (const TileOperand& operand : operands) {
    const Tile tile = as_tile(holders, operand, operand.term().literal().dtype());
    values.push_back(elements_in(holders, tile, layout, owner_of(operands, layout)));
  }
  const int width = layout.columns.registers();
  for (int i = 0; i < layout.rows.registers() * width; ++i) {
    Fields fields;
    for (const std::vector<Number>& each : values) {
      fields.push_back(each[i].value());
    }
    visit(holders.is_element(layout.rows, i / width) &
              holders.is_element(layout.columns, i % width),
          fields);
  }
  return layout;
}

/// The runs that a unit holds of some tiles, in their common layout.
class CommonRuns {
public:
  CommonRuns(std::span<const Tile> tiles, Location at)
      : operands(operands_of(tiles, at)), holders(holders_of(tiles.front(), at)),
        layout(common_layout(holders, operands, common_shape(operands))) {
    for (const Tile& tile : tiles) {
      runs_.push_back(runs_in(holders, tile, layout, owner_of(operands, layout)));
    }
  }

  /// Calls `visit(is no padding, call)` for each run. `call()` gives the run to the user's
  /// function.
  template <class Result, class Visit>
  void walk(const RunFunction<Result>& function, const Visit& visit) const {
    std::size_t i = 0;
    walk_runs(layout, [&](int row, int column) {
      std::vector<Number> runs;
      runs.reserve(runs_.size());
      for (const std::vector<Number>& each : runs_) {
        runs.push_back(splat(each[i], layout.columns.run()));
      }
      const Int down = holders.coordinate(layout.rows, row);
      const Int across = holders.coordinate(layout.columns, column);
      visit(holders.is_element(layout.rows, row) & holders.is_element(layout.columns, column), [&] {
        const Attribution own_lines(holders.s.builder(), {});
        return function(runs, down, across);
      });
      ++i;
    });
  }

  const std::vector<TileOperand> operands;
  const Holders holders;
  const TileLayout layout;

private:
  static std::vector<TileOperand> operands_of(std::span<const Tile> tiles, Location at) {
    if (tiles.empty()) {
      fail(ErrorKind::InvalidKernel, at, "give at least one tile");
    }
    std::vector<TileOperand> all;
    for (const Tile& tile : tiles) {
      all.emplace_back(tile, at);
    }
    return all;
  }

  std::vector<std::vector<Number>> runs_;
};

} // namespace

Tile map_elements(std::span<const TileOperand> operands,
                  const std::function<ir::Value(const Fields&)>& function) {
  const Holders holders(first_tile(operands).data()->builder, operands.front().location());
  const Scope& s = holders.s;
  const auto call = [&](const Fields& elements) {
    const Attribution own_lines(s.builder(), {});
    return Number(function(elements));
  };
  std::vector<Number> results;
  const TileLayout layout =
      for_each_register(holders, operands, [&](const Bool& is_element, const Fields& elements) {
        if (results.empty()) { // A branch that the passes remove shows the result's dtype.
          StorageType dtype{};
          s.if_(false, [&] { dtype = call(elements).dtype(); });
          results.push_back(s.constant(0, dtype));
        }
        results.push_back(s.guard(is_element, results.front(), [&] { return call(elements); }));
      });
  return tile_of_elements(holders, common_shape(operands), layout,
                          {results.begin() + 1, results.end()});
}

void visit_elements(std::span<const TileOperand> operands,
                    const std::function<void(const Fields&)>& visit) {
  const Holders holders(first_tile(operands).data()->builder, operands.front().location());
  const Bool is_first =
      holders.is_first_copy(common_layout(holders, operands, common_shape(operands)).unit_digits());
  for_each_register(holders, operands, [&](const Bool& is_element, const Fields& elements) {
    holders.s.if_(is_first & is_element, [&] {
      const Attribution own_lines(holders.s.builder(), {});
      visit(elements);
    });
  });
}

} // namespace detail

Tile map_runs(std::span<const Tile> tiles, const RunFunction<Number>& function, Location at) {
  const detail::CommonRuns common(tiles, at);
  const Scope& s = common.holders.s;
  const bool is_padded = common.layout.rows.is_padded() || common.layout.columns.is_padded();
  std::optional<Number> padding;
  std::vector<Number> results;
  common.walk(function, [&](const Bool& is_element, const auto& call) {
    if (is_padded && !padding) { // A branch that the passes remove shows the result's type.
      ir::Type type;
      s.if_(false, [&] { type = call().value().type(); });
      padding.emplace(s.constant(0, type.dtype, type.lanes));
    }
    results.push_back(padding ? s.guard(is_element, *padding, call) : call());
  });
  return make_tile(common.holders, common_shape(common.operands), common.layout, results);
}

void for_each_run(std::span<const Tile> tiles, const RunFunction<void>& visit, Location at) {
  const detail::CommonRuns common(tiles, at);
  const Bool is_first = common.holders.is_first_copy(common.layout.unit_digits());
  common.walk(visit, [&](const Bool& is_element, const auto& call) {
    common.holders.s.if_(is_first & is_element, call);
  });
}

} // namespace kiln
