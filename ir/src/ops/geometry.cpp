// Reads shapes and layouts off instructions whose operands have the right types.
#include "ir/src/ops/geometry.hpp"

#include "ir/src/ops/op_table.hpp"

#include <algorithm>
#include <numeric>

namespace kiln::detail {

std::int64_t vector_bytes(Type type) {
  return static_cast<std::int64_t>(size_of(type.dtype)) * type.lanes;
}

ProductShape shape_of(const Function& function, const Instruction& product) {
  const auto operand = [&](std::size_t i) -> const Instruction& {
    return function[product.operands[i]];
  };
  if (product.op == Op::Mma) { // Four units share each row of b and of the result.
    return {.m = 4 * operand(2).type.lanes, .n = 8, .k = 4 * operand(1).type.lanes};
  }
  const TileGeometry b(operand(2));
  return {.m = 64,
          .n = static_cast<int>(b.rows),
          .k = static_cast<int>(wgmma_depth_bytes / b.element_bytes)};
}

TileGeometry::TileGeometry(const Instruction& tile)
    : rows(tile.attributes[0]), order(static_cast<MatrixOrder>(tile.attributes[1])),
      swizzle(static_cast<Swizzle>(tile.attributes[2])), stride(tile.attributes[3]),
      element_bytes(static_cast<std::int64_t>(size_of(tile.type.dtype))) {}

std::int64_t TileGeometry::offset_of(std::int64_t row, std::int64_t k) const {
  const bool is_row_major = order == MatrixOrder::RowMajor;
  const std::int64_t along = (is_row_major ? k : row) * element_bytes;
  const int line = line_bytes(swizzle);
  return (along / line * stride) + ((is_row_major ? row : k) * line) + (along % line);
}

std::int64_t TileGeometry::width() const {
  return order == MatrixOrder::RowMajor ? wgmma_depth_bytes : rows * element_bytes;
}

std::int64_t TileGeometry::bytes() const {
  return offset_of(rows - 1, (wgmma_depth_bytes / element_bytes) - 1) + element_bytes;
}

BoxGeometry::BoxGeometry(const Function& function, const Instruction& map)
    : swizzle(static_cast<Swizzle>(map.attributes[0])),
      element_bytes(static_cast<std::int64_t>(size_of(function[map.operands[0]].type.dtype))),
      is_remainder(map.op == Op::TensorMap && map.attributes[1 + max_rank] != 0) {
  const auto axes = static_cast<std::size_t>(function[map.operands[0]].attributes[0]);
  extents = llvm::ArrayRef(map.attributes).slice(1, map.op == Op::Im2colMap ? 2 : axes);
  while (rank() < axes) {
    window.push_back(window_axis(map, window.size()));
  }
}

std::int64_t BoxGeometry::bytes() const {
  return std::accumulate(extents.begin(), extents.end(), element_bytes, std::multiplies{});
}

std::int64_t BoxGeometry::alignment() const {
  return std::int64_t{swizzle_pattern_lines} * line_bytes(swizzle);
}

WindowAxis window_axis(const Instruction& map, std::size_t axis) {
  constexpr std::size_t first = 3; // After the swizzle, the pixels and the channels.
  constexpr std::size_t each = 5;
  const auto field = llvm::ArrayRef(map.attributes).slice(first + (axis * each), each);
  return {.filter = field[0],
          .stride = field[1],
          .dilation = field[2],
          .padding_before = field[3],
          .padding_after = field[4]};
}

TmaOperands::TmaOperands(const Function& function, const Instruction& copy) {
  const BoxGeometry box(function, function[copy.operands[map]]);
  const llvm::ArrayRef<ValueId> rest =
      llvm::ArrayRef(copy.operands).drop_front(copy.op == Op::TmaLoad ? mbarriers + 2 : map + 1);
  coordinates = rest.take_front(box.rank());
  taps = rest.slice(box.rank(), box.window.size());
  if (rest.size() > coordinates.size() + taps.size()) {
    cubes = rest.back();
  }
}

llvm::SmallVector<Subscript, 2> subscripts_of(const Function& function,
                                              const Instruction& instruction) {
  const auto first = [&](std::int64_t bytes) {
    const std::int64_t each = vector_bytes(function[instruction.operands[0]].type);
    return Subscript{.vectors = (bytes + each - 1) / each};
  };
  const auto box = [&] {
    return first(BoxGeometry(function, function[instruction.operands[TmaOperands::map]]).bytes());
  };
  const auto run = [&](std::size_t array) {
    return Subscript{.array = array, .vectors = instruction.attributes[BulkOperands::length]};
  };
  const auto lanes = [&](std::size_t i) { return function[instruction.operands[i]].type.lanes; };
  switch (instruction.op) {
  case Op::Tile: return {first(TileGeometry(instruction).bytes())};
  case Op::LoadVector:
  case Op::StoreVector:
    return {
        Subscript{.vectors = instruction.op == Op::LoadVector ? instruction.type.lanes : lanes(2),
                  .is_aligned = instruction.attributes[1] != 0}};
  case Op::CopyAsync:
    return {
        Subscript{},
        Subscript{.array = 2, .vectors = lanes(0) / lanes(2), .is_aligned = lanes(0) > lanes(2)}};
  case Op::TmaLoad: return {box(), Subscript{.array = TmaOperands::mbarriers}};
  case Op::TmaStore:
  case Op::TmaAdd: return {box()};
  case Op::BulkLoad:
    return {run(0), Subscript{.array = BulkOperands::mbarriers}, run(BulkOperands::tensor)};
  case Op::BulkStore: return {run(0), run(BulkOperands::tensor)};
  default: return {Subscript{}};
  }
}

int subscripts_covered(const Function& function, const Instruction& access) {
  return static_cast<int>(subscripts_of(function, access).front().vectors);
}

ValueId declaration_of(const Function& function, ValueId array) {
  return function[array].op == Op::Remote ? function[array].operands[0] : array;
}

std::vector<std::size_t> shared_alignments(const Function& function) {
  std::vector<std::size_t> alignments(function.instructions.size(), swizzle_piece_bytes);
  walk(function, function.body, [&](ValueId id) {
    const Instruction& user = function[id];
    if (user.op == Op::Tile || is_box_copy(user.op)) {
      const Swizzle swizzle =
          user.op == Op::Tile
              ? TileGeometry(user).swizzle
              : BoxGeometry(function, function[user.operands[TmaOperands::map]]).swizzle;
      std::size_t& alignment = alignments[index_of(user.operands[0])];
      alignment = std::max(alignment, std::size_t{swizzle_pattern_lines} * line_bytes(swizzle));
    }
  });
  return alignments;
}

int starting_registers(const FunctionHeader& header) {
  constexpr std::int64_t per_multiprocessor = 65536;
  constexpr std::int64_t most = 256;
  const std::int64_t units = std::max<std::int64_t>(header.cube_dim.count(), 1);
  return static_cast<int>(std::min(per_multiprocessor / units / 8 * 8, most));
}

} // namespace kiln::detail
