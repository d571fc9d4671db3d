// A wgmma reads its tiles and adds at once. Until a wait has seen it end, the tiles count as being
// read by the warpgroup's agent, and the accumulator is out of bounds for the units.
#include "runtime/src/backends/sim/warpgroup.hpp"

#include "ir/src/ops/op_table.hpp"
#include "runtime/src/backends/sim/bulk_access.hpp"
#include "runtime/src/backends/sim/fragments.hpp"
#include "runtime/src/backends/sim/locate.hpp"
#include "runtime/src/backends/sim/report.hpp"

#include <fmt/core.h>

#include <cstring>

namespace kiln::detail::sim {
namespace {

/// Each plane has this many of a wgmma's 64 rows.
constexpr int rows_per_plane = 16;

UnitId warpgroup_of(const Registers& registers) {
  return registers.id_of(0) - (registers.first_unit() % warpgroup_units);
}

UnitId product_agent(const Registers& registers) {
  return agent_of(Engine::Products, warpgroup_of(registers));
}

/// Throws unless a scalar is the same in all the plane's units.
void require_uniform(Registers& registers, ValueId id, ValueId scalar, std::string_view what) {
  const Row& values = registers.row(scalar);
  const auto* other =
      std::ranges::find_if(values, [&](std::uint64_t own) { return own != values[0]; });
  if (other != values.end()) {
    registers.fault(
        id, other - values.begin(),
        fmt::format("differs from the first unit of its plane in {}; all must agree", what));
  }
}

/// The tile's first vector. Throws unless its lines start where the swizzle's pattern does.
Element locate_tile(Registers& registers, ValueId tile) {
  const Instruction& instruction = registers.function()[tile];
  const TileGeometry geometry(instruction);
  require_uniform(registers, tile, instruction.operands[1], "where this tile starts");
  const Element start =
      locate(registers, tile, 1, subscripts_of(registers.function(), instruction)[0])[0];
  const std::int64_t line = line_bytes(geometry.swizzle);
  const std::int64_t place =
      shared_address(registers.code(), *start.array, start.index) % (swizzle_pattern_lines * line);
  if (geometry.swizzle != Swizzle::None && place + std::min(geometry.width(), line) > line) {
    registers.fault(
        tile, 0,
        fmt::format("starts a tile {} bytes into its swizzle's pattern of {}; start in the "
                    "pattern's first line, and so that the tile does not run past that line",
                    place, swizzle_pattern_lines * line));
  }
  return start;
}

/// Nothing if some of it has not been written.
std::optional<Matrix> read_tile(Registers& registers, ValueId wgmma, ValueId tile, int first_row,
                                int rows) {
  const StorageType dtype = registers.type_of(tile).dtype;
  const TileGeometry geometry(registers.function()[tile]);
  const Element start = locate_tile(registers, tile);
  const BulkAccess bulk_access(registers, wgmma, 0, product_agent(registers), *start.array);
  const auto size = static_cast<int>(geometry.element_bytes);
  const int per_piece = swizzle_piece_bytes / size;
  const bool along_k = geometry.order == MatrixOrder::RowMajor;

  Matrix factor(rows, wgmma_depth_bytes / size);
  bool is_written = true;
  for (int row = 0; row < rows; row += along_k ? 1 : per_piece) {
    for (int k = 0; k < factor.depth; k += along_k ? per_piece : 1) {
      // The array starts at a whole pattern, so an offset in it swizzles as its address does.
      const std::int64_t offset =
          (start.index * swizzle_piece_bytes) + geometry.offset_of(first_row + row, k);
      std::array<std::byte, swizzle_piece_bytes> piece{};
      is_written = bulk_access.read(swizzled(offset, geometry.swizzle), piece) && is_written;
      for (int i = 0; i < per_piece; ++i) {
        std::uint64_t bits = 0;
        std::memcpy(&bits, &piece[std::size_t{1} * i * size], size);
        factor.set(along_k ? row : row + i, along_k ? k + i : k, bits, dtype);
      }
    }
  }
  return is_written ? std::optional(std::move(factor)) : std::nullopt;
}

void accumulate(Registers& registers, ValueId id, const Matrix& a, const Matrix& b) {
  const llvm::ArrayRef<ValueId> operands = registers.function()[id].operands;
  const StorageType dtype = registers.type_of(operands[0]).dtype;
  require_uniform(registers, id, operands[3], "whether this wgmma accumulates");
  const bool adds = registers.row(operands[3])[0] != 0;
  for (std::size_t unit = 0; unit < plane_size; ++unit) {
    const Array& sums = registers.local(operands[0], unit);
    if (adds && !sums.written->is_complete()) {
      registers.fault(
          id, unit,
          fmt::format("adds to uninitialised memory: nothing has written all of {}; have "
                      "the first wgmma overwrite it",
                      name_array(registers.function(), operands[0])));
    }
    for (int i = 0; i < 4 * sums.end; ++i) {
      std::byte* const lane = sums.data + (std::ptrdiff_t{4} * i);
      std::uint64_t sum = 0;
      std::memcpy(&sum, lane, adds ? 4 : 0);
      sum = add_product(sum, dtype, a, b, i / 4 * 8, unit, i % 4);
      std::memcpy(lane, &sum, 4);
    }
    sums.written->add(sums.written->memory());
  }
}

bool run_wgmma(Registers& registers, ValueId id) {
  const Function& function = registers.function();
  const llvm::ArrayRef<ValueId> operands = function[id].operands;
  AccumulatorState& state = registers.accumulators[operands[0]];
  if (!state.is_fenced) {
    registers.fault(
        id, 0,
        fmt::format("lacks a fence: no wgmma_fence has named {} since it was made or last "
                    "touched; put one before this wgmma",
                    name_array(function, operands[0])));
  }
  const int first_row = registers.first_unit() % warpgroup_units / plane_size * rows_per_plane;
  const std::optional<Matrix> a =
      function[operands[1]].op == Op::Tile
          ? read_tile(registers, id, operands[1], first_row, rows_per_plane)
          : gather_factor(registers, operands[1], rows_per_plane);
  const std::optional<Matrix> b =
      read_tile(registers, id, operands[2], 0, shape_of(function, function[id]).n);
  if (!a || !b) {
    return false;
  }
  accumulate(registers, id, *a, *b);
  state.in_flight = {
      .unit = product_agent(registers), .time = registers.grid().now, .instruction = id};
  return true;
}

void wait_for_products(Registers& registers, const Instruction& wait) {
  const UnitId agent = product_agent(registers);
  const Time settled = registers.cluster().commits[agent].settled(wait.attributes[0]);
  registers.cluster().ordering.learn(Group::Plane, registers.id_of(0), agent, settled);
  for (const ValueId array : wait.operands) {
    std::optional<Trace>& product = registers.accumulators[array].in_flight;
    if (product && product->time < settled) {
      product.reset();
    }
  }
}

void set_budget(Registers& registers, ValueId id) {
  const auto [first, is_new] = registers.cube().budgets.emplace(warpgroup_of(registers), id);
  if (!is_new) {
    registers.fault(id, 0,
                    fmt::format("sets its budget again, after {}; a warpgroup sets one, once",
                                name_instruction(registers.function(), first->second)));
  }
}

} // namespace

bool run_in_warpgroup(Registers& registers, ValueId id) {
  const Instruction& instruction = registers.function()[id];
  const bool is_first = registers.first_unit() % warpgroup_units == 0;
  ClusterContext& cluster = registers.cluster();
  if (instruction.op == Op::Wgmma) {
    return run_wgmma(registers, id);
  }
  if (instruction.op == Op::WgmmaWait) {
    wait_for_products(registers, instruction);
  } else if (instruction.op == Op::WgmmaFence) {
    for (const ValueId array : instruction.operands) {
      registers.accumulators[array].is_fenced = true;
    }
  } else if (instruction.op != Op::WgmmaCommit && instruction.op != Op::RegisterBudget) {
    unhandled(instruction.op);
  } else if (is_first && instruction.op == Op::WgmmaCommit) {
    cluster.commits[product_agent(registers)].commit(cluster.ordering.tick());
  } else if (is_first) {
    set_budget(registers, id);
  }
  return true;
}

void touch_accumulator(Registers& registers, ValueId id, ValueId array, Mask active) {
  AccumulatorState& state = registers.accumulators[array];
  if (state.in_flight) {
    registers.fault(
        id, std::countr_zero(active),
        fmt::format("touches {} while {} may still be adding to it; first commit, and call "
                    "a wgmma_wait that names the accumulator",
                    name_array(registers.function(), array),
                    name_instruction(registers.function(), state.in_flight->instruction)));
  }
  state.is_fenced = false;
}

void check_budgets(const GridContext& grid, const CubeContext& cube) {
  const Function& function = grid.code.function;
  const auto wanted = [&](const auto& entry) { return function[entry.second].attributes[0]; };
  const std::int64_t start = starting_registers(function.header);
  std::int64_t excess = 0;
  for (const auto& entry : cube.budgets) {
    excess += wanted(entry) - start;
  }
  if (excess > 0) {
    const std::int64_t all = start * function.header.cube_dim.count() / warpgroup_units;
    throw kernel_fault(
        grid, std::ranges::max_element(cube.budgets, {}, wanted)->second,
        fmt::format("deadlock: the budgets of cube {} add up to {} registers, so this one "
                    "waits for ever; keep them within {}",
                    cube.position, all + excess, all));
  }
}

} // namespace kiln::detail::sim
