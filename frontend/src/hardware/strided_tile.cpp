// All the divisors of panels are powers of two, and shifts spare the compiler the case of a
// negative index.
#include "frontend/src/hardware/tile_rules.hpp"
#include "ir/src/fail.hpp"

#include <kiln/frontend/math.hpp>

#include <bit>

namespace kiln {
namespace detail::tiles {

std::string broken_rule(const TileFormat& format, StorageType dtype, std::string_view subject) {
  const std::int64_t bytes = format.line_length() * static_cast<std::int64_t>(size_of(dtype));
  const int panel = line_bytes(format.swizzle);
  const bool is_row_major = format.order == MatrixOrder::RowMajor;
  const std::string_view line = is_row_major ? "row" : "column";
  if (format.line_count() < 1 || format.line_count() % swizzle_pattern_lines != 0) {
    return fmt::format("{} that is {}-major needs a multiple of 8 {}s, not {}", subject, line, line,
                       format.line_count());
  }
  if (bytes < swizzle_piece_bytes || (bytes % panel != 0 && panel % bytes != 0)) {
    return fmt::format(
        "each {} of {} has {} bytes; it needs 16 or more, that divide the swizzle's {} or "
        "are a multiple of them",
        line, subject, bytes, panel);
  }
  const std::int64_t stride = format.panel_stride * static_cast<std::int64_t>(size_of(dtype));
  if (stride != 0 &&
      (stride < std::int64_t{panel} * format.line_count() || stride % swizzle_piece_bytes != 0)) {
    return fmt::format(
        "the panel stride of {} is {} bytes; it needs a multiple of 16, and at least a panel's {}",
        subject, stride, panel * format.line_count());
  }
  return "";
}

namespace {

std::string broken_repeating_rule(const TileFormat& format, int lanes) {
  if (format.swizzle != Swizzle::None || format.panel_stride != 0) {
    return "a tile with a line stride of 0 has no panels; give it no swizzle and no panel stride";
  }
  if (std::min(format.rows, format.columns) < 1 || format.line_length() % lanes != 0) {
    return fmt::format(
        "a tile of {}x{} with a line stride of 0 needs a line of whole vectors of {}", format.rows,
        format.columns, lanes);
  }
  return "";
}

int log2_of(std::int64_t power) { return std::countr_zero(static_cast<std::uint64_t>(power)); }

Int as_index(const ir::Builder& builder, const Term& term) {
  const ir::Value value = term.expand(builder, index_type);
  return Int(
      builder.append(ir::Op::Cast, {value}, {.type = {.dtype = index_type}}, term.location()));
}

/// Which line, and how far along it, among so many rows and columns.
std::pair<Int, Int> along_lines(CoordinateChecks& checks, const Coords2d& coords, int rows,
                                int columns, MatrixOrder order) {
  const Int row = checks.below(rows, coords.row);
  const Int column = checks.below(columns, coords.column);
  return order == MatrixOrder::RowMajor ? std::pair{row, column} : std::pair{column, row};
}

} // namespace

Int CoordinateChecks::below(int count, const Term& coordinate) {
  const Location at = coordinate.location();
  const ir::Value given = coordinate.expand(builder_, index_type);
  const std::optional<Scalar> known = builder_.constant_of(given, at);
  if (known && (known->as<std::int64_t>() < 0 || known->as<std::int64_t>() >= count)) {
    fail(ErrorKind::InvalidKernel, at,
         "the coordinate {} is outside this tile, which has 0 to {} there",
         known->as<std::int64_t>(), count - 1);
  }
  const Int index = as_index(builder_, {given, at});
  if (!known) {
    const auto constant = [&](int value) {
      return builder_.constant(Scalar(value, index_type), at);
    };
    verdict_ = builder_.append(
        ir::Op::Bounded, {verdict_ ? *verdict_ : constant(0), index.value(), constant(count)}, at);
  }
  return index;
}

Int CoordinateChecks::guarded(const Int& offset) const {
  return verdict_ ? select(Int(*verdict_) == 0, offset, Int(*verdict_)) : offset;
}

} // namespace detail::tiles

using detail::tiles::along_lines;
using detail::tiles::as_index;
using detail::tiles::CoordinateChecks;
using detail::tiles::log2_of;

StridedTile::StridedTile(const Shared<Number>& memory, const detail::Term& start,
                         const Operand<Kind::Int>& skip, const TileFormat& format)
    : memory_(memory), start_(as_index(memory.value().builder(), start)),
      skip_(as_index(memory.value().builder(), skip)), format_(format) {
  if (repeats_line()) {
    if (const std::string rule = detail::tiles::broken_repeating_rule(format, vector_size());
        !rule.empty()) {
      fail(ErrorKind::InvalidKernel, start.location(), "{}", rule);
    }
    return;
  }
  if (format.line_stride.value_or(panel_width()) != panel_width()) {
    fail(ErrorKind::InvalidKernel, start.location(),
         "the line stride of this tile is 0 or its panels' width of {}, not {}", panel_width(),
         format.line_stride.value_or(0));
  }
  format_.line_stride = panel_width();
  if (const ir::Type type = memory.value().type();
      swizzle_piece_bytes % (size_of(type.dtype) * type.lanes) != 0) {
    fail(ErrorKind::InvalidKernel, start.location(),
         "a tile cannot lie in {}; give the array vectors that divide 16 bytes",
         to_string(memory.value().type()));
  }
  if (const std::string rule = detail::tiles::broken_rule(format, dtype(), "a tile");
      !rule.empty()) {
    fail(ErrorKind::InvalidKernel, start.location(), "{}", rule);
  }
  if (format_.panel_stride == 0) {
    format_.panel_stride = std::int64_t{format.line_count()} * panel_width();
  }
}

void StridedTile::require_panels(Location at) const {
  if (repeats_line()) {
    fail(ErrorKind::InvalidKernel, at,
         "a tile with a line stride of 0 has no panels for TMA or wgmma; subscript it");
  }
}

int StridedTile::panel_width() const {
  return line_bytes(format_.swizzle) / static_cast<int>(size_of(dtype()));
}

Place<Number> StridedTile::operator[](const Coords2d& element) const {
  const ir::Builder builder = memory_.value().builder();
  const Location at = element.row.location();
  const Attribution attribution(builder, at);
  CoordinateChecks checks(builder);
  const auto [line, along] =
      along_lines(checks, element, format_.rows, format_.columns, format_.order);
  if (repeats_line()) {
    // Any line is the right one, so the simulator need watch only the place along it.
    CoordinateChecks along_only(builder);
    const Int inside = along_only.below(format_.line_length(), {along.value(), at});
    return memory_[{along_only.guarded(start_ + (inside / vector_size())), at}];
  }
  const int per_line = panel_width() / vector_size();
  const int pieces = line_bytes(format_.swizzle) / swizzle_piece_bytes;

  const Int vector = skip_ + (along >> log2_of(vector_size()));
  const Int twist = (line & 7) >> log2_of(swizzle_pattern_lines / pieces)
                                      << log2_of(per_line / pieces);
  const Int in_panel = (line * per_line) + ((vector & (per_line - 1)) ^ twist);
  const Int panel_start =
      start_ + ((vector >> log2_of(per_line)) * (format_.panel_stride / vector_size()));
  return memory_[{checks.guarded(panel_start + in_panel), at}];
}

StridedTile StridedTile::part(const Coords2d& position, int rows, int columns) const {
  const ir::Builder builder = memory_.value().builder();
  const Location at = position.row.location();
  if (rows < 1 || columns < 1 || format_.rows % rows != 0 || format_.columns % columns != 0) {
    fail(ErrorKind::InvalidKernel, at, "a tile of {}x{} cannot be cut into parts of {}x{}",
         format_.rows, format_.columns, rows, columns);
  }
  const Attribution attribution(builder, at);
  TileFormat smaller = format_;
  smaller.rows = rows;
  smaller.columns = columns;
  CoordinateChecks checks(builder);
  const auto [down, across] =
      along_lines(checks, position, format_.rows / rows, format_.columns / columns, format_.order);
  if (repeats_line()) {
    const Int first = start_ + (across * (smaller.line_length() / vector_size()));
    return {memory_, detail::Term(checks.guarded(first).value(), at), 0, smaller};
  }
  const int per_line = panel_width() / vector_size();
  const Int vector = skip_ + (across * (smaller.line_length() / vector_size()));
  const Int start = start_ +
                    ((vector >> log2_of(per_line)) * (format_.panel_stride / vector_size())) +
                    (down * (smaller.line_count() * per_line));
  return {memory_, detail::Term(checks.guarded(start).value(), at), vector & (per_line - 1),
          smaller};
}

StridedTile StridedTile::transposed() const {
  StridedTile swapped = *this;
  std::swap(swapped.format_.rows, swapped.format_.columns);
  swapped.format_.order =
      format_.order == MatrixOrder::RowMajor ? MatrixOrder::ColumnMajor : MatrixOrder::RowMajor;
  return swapped;
}

Place<Number> StridedTile::panel(Operand<Kind::Int> index) const {
  const ir::Builder builder = memory_.value().builder();
  require_panels(index.location());
  if (format_.line_length() < panel_width()) {
    fail(ErrorKind::InvalidKernel, index.location(),
         "this tile's lines have {} elements, so it is only part of a panel of {}",
         format_.line_length(), panel_width());
  }
  const Attribution attribution(builder, index.location());
  CoordinateChecks checks(builder);
  const Int number = checks.below(format_.line_length() / panel_width(), index);
  const Int start = start_ + (number * (format_.panel_stride / vector_size()));
  return memory_[{checks.guarded(start), index.location()}];
}

WgmmaFactor StridedTile::factor(Location at) const {
  require_panels(at);
  const auto size = static_cast<std::int64_t>(size_of(dtype()));
  if (format_.columns * size != wgmma_depth_bytes) {
    fail(ErrorKind::InvalidKernel, at,
         "a factor has {} columns of {}, not {}; take a part of the tile", wgmma_depth_bytes / size,
         name_of(dtype()), format_.columns);
  }
  const Attribution attribution(memory_.value().builder(), at);
  return {memory_[{start_ + skip_, at}],
          {.rows = format_.rows,
           .order = format_.order,
           .swizzle = format_.swizzle,
           .panel_stride_bytes =
               format_.line_length() > panel_width() ? format_.panel_stride * size : 0}};
}

} // namespace kiln
