// Digits, and not bits, since good tiles are often 80, 176 or 192 wide.
#include "frontend/src/tile/layout.hpp"

#include "ir/src/ops/geometry.hpp"

#include <llvm/Support/MathExtras.h>

#include <bit>
#include <numeric>

namespace kiln::detail {
namespace {

/// 16 bytes of a 16-bit dtype.
constexpr int longest_loaded_run = 8;

int parts_to_cover(int count, int each) { return static_cast<int>(llvm::divideCeil(count, each)); }

int units_to_cover(int count, int most) {
  return std::min(static_cast<int>(std::bit_ceil(static_cast<unsigned>(count))), most);
}

bool continues(Digit earlier, Digit later) {
  return earlier.is_register() ? later.is_register()
                               : later.pitch == earlier.pitch * earlier.size &&
                                     later.is_within_plane() == earlier.is_within_plane();
}

/// Whether the digits start with those of a block, and go on in registers or planes.
bool starts_with_block(const AxisLayout& axis, std::span<const Digit, 2> block) {
  const std::vector<Digit>& digits = axis.digits();
  return !axis.is_padded() && digits.size() >= 2 && digits[0] == block[0] &&
         digits[1].pitch == block[1].pitch && digits[1].size % block[1].size == 0;
}

} // namespace

int divisor_from(int count, int wanted) {
  int divisor = std::min(wanted, count);
  while (count % divisor != 0) {
    ++divisor;
  }
  return divisor;
}

AxisLayout::AxisLayout(int extent, const std::vector<Digit>& digits) : extent_(extent) {
  for (const Digit digit : digits) {
    if (digit.size == 1) {
      continue;
    }
    if (!digits_.empty() && continues(digits_.back(), digit)) {
      digits_.back().size *= digit.size;
    } else {
      digits_.push_back(digit);
    }
  }
}

bool AxisLayout::is_padded() const { return last_start() + offset_of(registers() - 1) >= extent_; }

int AxisLayout::registers() const {
  int count = 1;
  for (const Digit digit : digits_) {
    count *= digit.is_register() ? digit.size : 1;
  }
  return count;
}

int AxisLayout::offset_of(int position) const {
  int offset = 0;
  for (int weight = 1; const Digit digit : digits_) {
    if (digit.is_register()) {
      offset += position % digit.size * weight;
      position /= digit.size;
    }
    weight *= digit.size;
  }
  return offset;
}

int AxisLayout::last_start() const {
  int start = 0;
  for (int weight = 1; const Digit digit : digits_) {
    start += digit.is_register() ? 0 : (digit.size - 1) * weight;
    weight *= digit.size;
  }
  return start;
}

int AxisLayout::run() const {
  const bool starts_in_registers = !digits_.empty() && digits_.front().is_register();
  return starts_in_registers ? std::gcd(std::gcd(digits_.front().size, extent_), max_lanes) : 1;
}

TileLayout TileLayout::coalesced(TileShape shape, int units) {
  const int run = std::gcd(shape.columns, longest_loaded_run);
  const int runs = shape.columns / run;
  const int planes = units / plane_units;
  const int units_across = units_to_cover(runs, plane_units);
  const int planes_across = divisor_from(planes, parts_to_cover(runs, plane_units));
  const int units_down = units_to_cover(shape.rows, plane_units / units_across);
  const int planes_down =
      divisor_from(planes / planes_across, parts_to_cover(shape.rows, units_down));
  return {.rows = {shape.rows,
                   {{units_down, units_across},
                    {planes_down, plane_units * planes_across},
                    {parts_to_cover(shape.rows, units_down * planes_down)}}},
          .columns = {shape.columns,
                      {{run},
                       {units_across, 1},
                       {planes_across, plane_units},
                       {parts_to_cover(runs, units_across * planes_across)}}}};
}

TileLayout TileLayout::of_operand(TileShape shape) const {
  const AxisLayout single(1, {});
  return {shape.rows == rows.extent() ? rows : single,
          shape.columns == columns.extent() ? columns : single};
}

std::vector<Digit> TileLayout::unit_digits() const {
  std::vector<Digit> digits = rows.digits();
  digits.insert(digits.end(), columns.digits().begin(), columns.digits().end());
  std::erase_if(digits, [](Digit digit) { return digit.is_register(); });
  return digits;
}

bool TileLayout::has_whole_sum_blocks() const {
  return starts_with_block(rows, sum_row_digits) && starts_with_block(columns, sum_column_digits) &&
         columns.digits().size() > 2 && columns.digits()[2].is_register();
}

} // namespace kiln::detail
