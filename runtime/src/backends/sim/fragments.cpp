// Every fragment is made of blocks of 8 rows. Four units share a row, and each holds one word of
// it.
#include "runtime/src/backends/sim/fragments.hpp"

#include "ir/src/types/convert.hpp"
#include "ir/src/types/dtype_table.hpp"
#include "runtime/src/backends/sim/bulk_access.hpp"
#include "runtime/src/backends/sim/locate.hpp"
#include "runtime/src/backends/sim/traffic.hpp"

#include <numeric>

namespace kiln::detail::sim {
namespace {

constexpr int block_rows = 8;
constexpr int units_per_row = 4;

using Piece = std::array<std::byte, swizzle_piece_bytes>;

/// Calls `visit(a unit's two bytes, those of a row that they are)` for all of a plane's matrices.
template <class Visit>
void pair_halves(std::span<Piece> fragments, std::span<Piece> rows, MatrixOrder order,
                 const Visit& visit) {
  for (std::size_t unit = 0; unit < plane_size; ++unit) {
    for (std::size_t half = 0; half < 2 * rows.size() / block_rows; ++half) {
      std::size_t row = unit / units_per_row;
      std::size_t column = (2 * (unit % units_per_row)) + (half % 2);
      if (order == MatrixOrder::ColumnMajor) {
        std::swap(row, column);
      }
      visit(&fragments[unit][2 * half], &rows[(half / 2 * block_rows) + row][2 * column]);
    }
  }
}

} // namespace

void Matrix::set(int row, int k, std::uint64_t bits, StorageType dtype) {
  constexpr std::uint64_t tf32_bits = 0xffffe000;
  values[(row * depth) + k] =
      kind_of(dtype) == Kind::Int
          ? static_cast<double>(static_cast<std::int64_t>(extend(bits, info(dtype))))
          : decode_float(dtype == f32 ? bits & tf32_bits : bits, dtype);
}

Matrix gather_factor(Registers& registers, ValueId fragment, int rows) {
  const Type type = registers.type_of(fragment);
  const int per_word = std::max(4 / info(type.dtype).bytes, 1);
  const int blocks_down = rows / block_rows;
  Matrix factor(rows, type.lanes * plane_size / rows);
  for (int lane = 0; lane < type.lanes; ++lane) {
    const int block = lane / per_word;
    for (int unit = 0; unit < plane_size; ++unit) {
      const int word = (block / blocks_down * units_per_row) + (unit % units_per_row);
      factor.set((block % blocks_down * block_rows) + (unit / units_per_row),
                 (word * per_word) + (lane % per_word), registers.row(fragment, lane)[unit],
                 type.dtype);
    }
  }
  return factor;
}

std::uint64_t add_product(std::uint64_t sum, StorageType dtype, const Matrix& a, const Matrix& b,
                          int first_row, std::size_t unit, int lane) {
  const auto place = static_cast<int>(unit);
  const std::span<const double> left = a.row((lane / 2 * block_rows) + (place / units_per_row));
  const std::span<const double> right = b.row(first_row + (place % units_per_row * 2) + (lane % 2));
  const double start = dtype == i32 ? 0 : decode_float(sum, dtype);
  const double total = std::inner_product(left.begin(), left.end(), right.begin(), start);
  return dtype == i32 ? extend(sum + static_cast<std::int64_t>(total), info(dtype))
                      : encode_float(total, dtype);
}

void run_mma(Registers& registers, ValueId id) {
  const Instruction& mma = registers.function()[id];
  const ProductShape shape = shape_of(registers.function(), mma);
  const Matrix a = gather_factor(registers, mma.operands[0], shape.m);
  const Matrix b = gather_factor(registers, mma.operands[1], shape.n);
  for (int lane = 0; lane < mma.type.lanes; ++lane) {
    for (std::size_t unit = 0; unit < plane_size; ++unit) {
      registers.row(id, lane)[unit] = add_product(registers.row(mma.operands[2], lane)[unit],
                                                  mma.type.dtype, a, b, 0, unit, lane);
    }
  }
}

bool run_matrices(Registers& registers, ValueId id) {
  const Instruction& move = registers.function()[id];
  const bool is_load = move.op == Op::LoadMatrices;
  const ValueId fragment = is_load ? id : move.operands[2];
  const auto order = static_cast<MatrixOrder>(move.attributes[0]);
  const auto row_count =
      static_cast<std::size_t>(vector_bytes(registers.type_of(fragment)) / 4 * block_rows);
  const Mask addressing = ~Mask{0} >> (plane_size - row_count);
  const Targets targets = locate(registers, id, addressing);
  if (Traffic* traffic = registers.grid().run.traffic) {
    traffic->count(registers.code(), id, targets, addressing);
  }
  const auto bulk_access = [&](std::size_t unit) {
    return BulkAccess(registers, id, unit, registers.id_of(unit), *targets[unit].array);
  };

  std::array<Piece, plane_size> fragments{};
  std::array<Piece, plane_size> rows{};
  bool is_written = true;
  if (is_load) {
    for_each_unit(addressing, [&](std::size_t unit) {
      is_written = bulk_access(unit).read(targets[unit].index * swizzle_piece_bytes, rows[unit]) &&
                   is_written;
    });
    pair_halves(fragments, std::span(rows).first(row_count), order,
                [](std::byte* held, const std::byte* stored) { std::copy_n(stored, 2, held); });
    for_each_unit(~Mask{0},
                  [&](std::size_t unit) { unpack_lanes(registers, id, unit, fragments[unit]); });
  } else {
    for_each_unit(~Mask{0}, [&](std::size_t unit) {
      pack_lanes(registers, fragment, unit, fragments[unit]);
    });
    pair_halves(fragments, std::span(rows).first(row_count), order,
                [](const std::byte* held, std::byte* stored) { std::copy_n(held, 2, stored); });
    for_each_unit(addressing, [&](std::size_t unit) {
      bulk_access(unit).write(targets[unit].index * swizzle_piece_bytes, rows[unit]);
    });
  }
  return is_written;
}

} // namespace kiln::detail::sim
