// A matrix in shared memory, laid out as TMA writes it and as the tensor cores read it.
#pragma once

#include <kiln/frontend/warpgroup.hpp>

#include <optional>

namespace kiln {

/// Two integers or literals: `{row, 3}`.
struct Coords2d {
  Operand<Kind::Int> row;
  Operand<Kind::Int> column;
};

/// A tile's lines, which are its rows or its columns, are cut into panels as wide as the swizzle.
/// Within a panel, the lines follow one another.
struct TileFormat {
  int rows = 0;
  /// A factor's columns count along k.
  int columns = 0;
  MatrixOrder order = MatrixOrder::RowMajor;
  Swizzle swizzle = Swizzle::Bytes128;
  /// The elements from one panel to the next. With 0, there is no gap between them.
  std::int64_t panel_stride = 0;
  /// The elements from one line to the next: a panel's width, which is the default, or 0. With 0,
  /// every line is the same one, of any whole vectors. It has no swizzle, and no panels.
  std::optional<int> line_stride{};

  /// A row-major tile's rows, or a column-major one's columns.
  [[nodiscard]] int line_count() const { return order == MatrixOrder::RowMajor ? rows : columns; }
  /// The elements in each of those.
  [[nodiscard]] int line_length() const { return order == MatrixOrder::RowMajor ? columns : rows; }
};

/// A view of shared memory with a stride, an order and a swizzle.
class KILN_API StridedTile {
public:
  /// `start` counts the array's vectors, and with a swizzle is a multiple of eight lines. Throws
  /// unless the tile has a multiple of 8 lines, each of whole 16-byte pieces that fill its panels
  /// or part of one.
  template <class H>
  StridedTile(const Shared<H>& memory, Operand<Kind::Int> start, const TileFormat& format)
      : StridedTile(Shared<Number>(memory.value(), memory.len()), start, 0, format) {}

  [[nodiscard]] StorageType dtype() const { return memory_.dtype(); }
  [[nodiscard]] int vector_size() const { return memory_.vector_size(); }
  /// The array that it lies in.
  [[nodiscard]] const Shared<Number>& memory() const { return memory_; }
  /// The tile's format, with its strides filled in.
  [[nodiscard]] const TileFormat& format() const { return format_; }

  /// The vector that holds an element. Here and below, a coordinate outside the tile is a fault.
  Place<Number> operator[](const Coords2d& element) const;

  /// A smaller tile of `rows` by `columns`. `position` counts in such tiles.
  [[nodiscard]] StridedTile part(const Coords2d& position, int rows, int columns) const;

  /// The same memory, with rows and columns swapped.
  [[nodiscard]] StridedTile transposed() const;

  /// The elements in a line of one panel.
  [[nodiscard]] int panel_width() const;
  /// Where a panel starts: the place for a box of a `TensorMap` with the same swizzle.
  [[nodiscard]] Place<Number> panel(Operand<Kind::Int> index) const;

  /// As a factor of a `wgmma`. It has 32 bytes of columns.
  [[nodiscard]] WgmmaFactor factor(Location at = Location::current()) const;

private:
  StridedTile(const Shared<Number>& memory, const detail::Term& start,
              const Operand<Kind::Int>& skip, const TileFormat& format);

  [[nodiscard]] bool repeats_line() const { return format_.line_stride == 0; }
  /// Throws if it has none.
  void require_panels(Location at) const;

  Shared<Number> memory_;
  /// In vectors: its first line's start, and how far into that line it starts. They are kept apart
  /// so that the swizzle depends on few values, and the compiler can work it out once.
  Int start_;
  Int skip_;
  TileFormat format_;
};

} // namespace kiln
