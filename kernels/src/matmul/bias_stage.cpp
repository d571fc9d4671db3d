// The stage of a bias, its reader and its layout.
#include "kernels/src/common/throw_error.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/vectors.hpp>
#include <kiln/kernels/bias_tiling_layout.hpp>

namespace kiln {
namespace {

void require_valid(const StageMemoryConfig& config, Location at) {
  if (const std::optional<InvalidConfigError> refusal = BiasTilingLayout::check(config)) {
    throw InvalidConfigError(refusal->what(), at);
  }
}

Shared<Number> declare_row(const Scope& s, const StageMemoryConfig& config, const std::string& name,
                           Location at) {
  require_valid(config, at);
  return s.shared(config.dtype, config.columns / config.lanes(),
                  {.vector_size = config.lanes(), .name = name}, at);
}

} // namespace

BiasStageMemory::BiasStageMemory(const Scope& s, const StageMemoryConfig& config,
                                 const std::string& name, Location at)
    : config_(config), memory_(declare_row(s, config, name, at)) {}

BiasReader::BiasReader(Scope& s, const BiasStageMemory& stage, const In<Number>& bias,
                       const detail::Term& first, const BiasReaderOptions& options, Untyped /*tag*/)
    : memory_(stage.memory()) {
  const Location at = first.location();
  const Attribution attribution(s.builder(), at);
  const int lanes = memory_.vector_size();
  const int width = bias.vector_size();
  if (lanes % width != 0) {
    throw_error(ErrorKind::InvalidKernel, at,
                "cannot fill a bias stage's vectors of {} from a tensor's of {}; give the tensor a "
                "vector size that divides the stage's",
                lanes, width);
  }
  const Int zero = s.constant(0, index_type);
  const BiasTeam team =
      options.team.value_or(BiasTeam{zero, s.unit_pos(), static_cast<int>(s.cube_dim().count())});
  if (team.units < 1) {
    throw_error(ErrorKind::InvalidKernel, at, "a bias team needs 1 unit or more, not {}",
                team.units);
  }
  const int vectors = (options.team ? stage.config().tile_columns : stage.config().columns) / lanes;
  const Int origin = cast(Int(first.expand(s.builder(), index_type)), index_type);
  const Int start = options.row_start.value_or(zero);
  const Number nothing = s.constant(0, bias.dtype(), width);

  for (int done = 0; done < vectors; done += team.units) {
    const Int vector = team.unit + done;
    Load load{(team.tile * vectors) + vector, vector < vectors, {}};
    for (int lane = 0; lane < lanes; lane += width) {
      const Int part = origin + (vector * (lanes / width)) + (lane / width);
      load.parts.push_back(s.guard(load.is_wanted & (part * width < bias.shape(-1)), nothing, [&] {
        return bias[start + (width == 1 ? part * bias.stride(-1) : part)];
      }));
    }
    loads_.push_back(std::move(load));
  }
}

void BiasReader::expand_store(Scope& s, Location at) const {
  const Attribution attribution(s.builder(), at);
  for (const Load& load : loads_) {
    s.if_(load.is_wanted, [&] { memory_[load.place] = cast(join(load.parts), memory_.dtype()); });
  }
}

std::optional<InvalidConfigError> BiasTilingLayout::check(const StageMemoryConfig& config) {
  if (std::optional<InvalidConfigError> refusal = config.check_extents()) {
    return refusal;
  }
  const int lanes = config.lanes();
  if (lanes < 1 || lanes > max_lanes) {
    return InvalidConfigError(
        fmt::format("the vector size of a bias is from 1 to {}, not {}", max_lanes, lanes));
  }
  if (lanes > config.columns) {
    return InvalidConfigError(fmt::format(
        "the vector size of {} exceeds the bias stage's {} columns", lanes, config.columns));
  }
  if (config.tile_columns % lanes != 0) {
    return InvalidConfigError(
        fmt::format("the vector size of {} does not divide a bias tile's {} columns", lanes,
                    config.tile_columns));
  }
  if (config.stages != 1) {
    return InvalidConfigError(fmt::format("a bias has 1 stage, not {}", config.stages));
  }
  if (config.padding != 0) {
    return InvalidConfigError(
        fmt::format("a bias has no padding, not {} lines of it", config.padding));
  }
  return std::nullopt;
}

StridedTile BiasTilingLayout::expand_get_tile(Scope& /*s*/, const BiasStageMemory& stage,
                                              const Coords2d& tile, StageMemoryConfig config) {
  const Location at = tile.column.location();
  require_valid(config, at);
  const StageMemoryConfig& own = stage.config();
  if (config.dtype != own.dtype || config.columns != own.columns || config.lanes() != own.lanes()) {
    throw_error(ErrorKind::InvalidKernel, at,
                "this bias stage has {} {} in vectors of {}, not {} {} in vectors of {}; pass its "
                "own configuration",
                own.columns, name_of(own.dtype), own.lanes(), config.columns, name_of(config.dtype),
                config.lanes());
  }
  const StridedTile whole(stage.memory(), {0, at},
                          {.rows = config.tile_rows,
                           .columns = config.columns,
                           .swizzle = Swizzle::None,
                           .line_stride = 0});
  return whole.part({{0, at}, tile.column}, config.tile_rows, config.tile_columns);
}

} // namespace kiln
