// The two tiling layouts, and their rules.
#include "frontend/src/hardware/tile_rules.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace kiln {
namespace detail::tiles {
namespace {

/// Far beyond any shared memory, and small enough for `bytes()` not to overflow.
constexpr int largest_extent = 1 << 16;

TileFormat stage_format(const StageMemoryConfig& config) {
  TileFormat format{config.rows, config.columns, config.order, config.swizzle};
  format.panel_stride = (std::int64_t{format.line_count()} + config.padding) *
                        line_bytes(config.swizzle) /
                        static_cast<std::int64_t>(size_of(config.dtype));
  return format;
}

TileFormat tile_format(const StageMemoryConfig& config) {
  return {.rows = config.tile_rows,
          .columns = config.tile_columns,
          .order = config.order,
          .swizzle = config.swizzle};
}

/// `format_of` gives what lies in memory as one matrix, and `subject` names that.
std::optional<InvalidConfigError> check_tiling(const StageMemoryConfig& config,
                                               TileFormat (&format_of)(const StageMemoryConfig&),
                                               std::string_view subject) {
  if (std::optional<InvalidConfigError> refusal = config.check_extents()) {
    return refusal;
  }
  if (config.lanes() * size_of(config.dtype) != swizzle_piece_bytes) {
    return InvalidConfigError(fmt::format("these tiles have vectors of 16 bytes, not of {} {}",
                                          config.lanes(), name_of(config.dtype)));
  }
  if (config.padding < 0 || config.padding > largest_extent ||
      (config.swizzle != Swizzle::None && config.padding % swizzle_pattern_lines != 0)) {
    return InvalidConfigError(
        fmt::format("the padding is from 0 to {} lines, and with a swizzle a multiple of 8, not {}",
                    largest_extent, config.padding));
  }
  if (const std::string rule = broken_rule(tile_format(config), config.dtype, "a tile");
      !rule.empty()) {
    return InvalidConfigError(rule);
  }
  const std::size_t bytes = format_of(config).line_length() * size_of(config.dtype);
  if (bytes % line_bytes(config.swizzle) != 0) {
    return InvalidConfigError(
        fmt::format("each {} of {} has {} bytes, which must be a multiple of the swizzle's {}",
                    config.order == MatrixOrder::RowMajor ? "row" : "column", subject, bytes,
                    line_bytes(config.swizzle)));
  }
  return std::nullopt;
}

} // namespace

} // namespace detail::tiles

std::optional<InvalidConfigError> StageMemoryConfig::check_extents() const {
  using detail::tiles::largest_extent;
  const auto [least, most] = std::minmax({rows, columns, tile_rows, tile_columns, stages});
  if (least < 1 || most > largest_extent) {
    return InvalidConfigError(
        fmt::format("the extents and the number of stages are from 1 to {}, not {}", largest_extent,
                    least < 1 ? least : most));
  }
  if (dtype == index_type) {
    return InvalidConfigError("a stage cannot hold index; give it the dtype of a tensor");
  }
  if (rows % tile_rows != 0 || columns % tile_columns != 0) {
    return InvalidConfigError(
        fmt::format("a stage of {}x{} cannot be cut into whole tiles of {}x{}", rows, columns,
                    tile_rows, tile_columns));
  }
  return std::nullopt;
}

std::optional<InvalidConfigError> StridedTiling::check(const StageMemoryConfig& config) {
  return detail::tiles::check_tiling(config, detail::tiles::stage_format, "a stage");
}

StridedTile StridedTiling::expand_get_tile(Scope& /*s*/, const StageSlot& stage,
                                           const Coords2d& position,
                                           const StageMemoryConfig& config) {
  const StridedTile whole(stage.memory, {stage.start, position.row.location()},
                          detail::tiles::stage_format(config));
  return whole.part(position, config.tile_rows, config.tile_columns);
}

std::optional<InvalidConfigError> ContiguousTiling::check(const StageMemoryConfig& config) {
  if (config.padding != 0) {
    return InvalidConfigError(
        fmt::format("contiguous tiles have no padding, not {} lines of it", config.padding));
  }
  return detail::tiles::check_tiling(config, detail::tiles::tile_format, "a contiguous tile");
}

StridedTile ContiguousTiling::expand_get_tile(Scope& s, const StageSlot& stage,
                                              const Coords2d& position,
                                              const StageMemoryConfig& config) {
  const Location at = position.row.location();
  const Attribution attribution(s.builder(), at);
  detail::tiles::CoordinateChecks checks(s.builder());
  const int across = config.columns / config.tile_columns;
  const Int row = checks.below(config.rows / config.tile_rows, position.row);
  const Int column = checks.below(across, position.column);
  const std::int64_t vectors =
      std::int64_t{config.tile_rows} * config.tile_columns / stage.memory.vector_size();
  const Int start = checks.guarded(stage.start + (((row * across) + column) * vectors));
  return {stage.memory, {start, at}, detail::tiles::tile_format(config)};
}

Shared<Number> detail::declare_stages(const Scope& s, const StageMemoryConfig& config,
                                      const std::optional<InvalidConfigError>& refusal,
                                      const std::string& name, Location at) {
  if (refusal) {
    throw InvalidConfigError(refusal->what(), at);
  }
  return s.shared(config.dtype, config.bytes() / swizzle_piece_bytes,
                  {.vector_size = config.lanes(), .name = name}, at);
}

} // namespace kiln
