// The layouts are those of the PTX manual, as plain loops.
#include "tests/support/matrices.hpp"

#include <random>

namespace kiln::test {

Matrix Matrix::random(int rows, int columns, StorageType dtype) {
  static std::minstd_rand engine;
  const int least = lowest(dtype) < 0 ? -4 : 0;
  const auto draw = [&](std::int64_t) { return least + static_cast<int>(engine() / 16 % 8); };
  return {rows, columns, tabulate(std::int64_t{rows} * columns, draw)};
}

Matrix Matrix::transposed() const {
  return {columns, rows, tabulate(std::ssize(values), [&](std::int64_t i) {
            return values[(i % rows * columns) + (i / rows)];
          })};
}

Matrix Matrix::stored(MatrixOrder order) const {
  return order == MatrixOrder::RowMajor ? *this : transposed();
}

Matrix Matrix::block(int top, int left, int height, int width) const {
  return {height, width, tabulate(std::int64_t{height} * width, [&](std::int64_t i) {
            return values[((top + (i / width)) * columns) + left + (i % width)];
          })};
}

Values Matrix::fragments(int per_word) const {
  Values held;
  for (int unit = 0; unit < 32; ++unit) {
    for (int left = unit % 4 * per_word; left < columns; left += 4 * per_word) {
      for (int row = unit / 4; row < rows; row += 8) {
        for (int column = left; column < left + per_word; ++column) {
          held.push_back(at(row, column));
        }
      }
    }
  }
  return held;
}

Values Matrix::warpgroup_fragments(int per_word) const {
  Values held;
  for (int top = 0; top < rows; top += 16) {
    const Values band = block(top, 0, 16, columns).fragments(per_word);
    held.insert(held.end(), band.begin(), band.end());
  }
  return held;
}

Values Matrix::panels(StorageType dtype, Swizzle swizzle) const {
  const int width = elements_in(line_bytes(swizzle), dtype);
  const int piece = elements_in(16, dtype);
  Values memory(std::size_t{1} * (columns + width - 1) / width * width * rows);
  for (int row = 0; row < rows; ++row) {
    // Pieces trade places anew with each 128 bytes.
    const int twist = row * line_bytes(swizzle) / 128 % (width / piece);
    for (int column = 0; column < columns; ++column) {
      const int line = (column / width * rows) + row;
      memory[(line * width) + ((column % width) ^ (twist * piece))] = at(row, column);
    }
  }
  return memory;
}

Matrix product(const Matrix& a, const Matrix& b, int scale) {
  Matrix sums{a.rows, b.rows, {}};
  for (int row = 0; row < a.rows; ++row) {
    for (int column = 0; column < b.rows; ++column) {
      Real sum = 0;
      for (int k = 0; k < a.columns; ++k) {
        sum += scale * a.at(row, k) * b.at(column, k);
      }
      sums.values.push_back(sum);
    }
  }
  return sums;
}

} // namespace kiln::test
