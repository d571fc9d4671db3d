// Stages: the blocks of a matrix that a pipeline holds in shared memory, and how they are cut into
// tiles.
#pragma once

#include <kiln/frontend/strided_tile.hpp>

#include <optional>

namespace kiln {

/// A configuration that a layout cannot serve. `what()` gives the rule that it breaks.
class KILN_API InvalidConfigError : public Error {
public:
  explicit InvalidConfigError(const std::string& rule, Location location = {})
      : Error(ErrorKind::InvalidArgument, rule, location) {}
};

/// A ring of stages for one matrix. Extents count elements.
struct KILN_API StageMemoryConfig {
  StorageType dtype = f16;
  /// The extents of each stage.
  int rows = 0;
  int columns = 0;
  /// The extents of each tile of a stage.
  int tile_rows = 0;
  int tile_columns = 0;
  MatrixOrder order = MatrixOrder::RowMajor;
  Swizzle swizzle = Swizzle::Bytes128;
  int stages = 1;
  /// Unused lines after each panel, which move the next one to other banks. Only `StridedTiling`
  /// takes any, and with a swizzle, only a multiple of 8.
  int padding = 0;
  /// The lanes of the memory's vectors. With 0, they have 16 bytes, as the tensor cores need. Only
  /// `BiasTilingLayout` takes others.
  int vector_size = 0;

  /// The vector size, or what 0 stands for.
  [[nodiscard]] int lanes() const {
    return vector_size == 0 ? 16 / static_cast<int>(size_of(dtype)) : vector_size;
  }

  /// The rule that it breaks, if any, among those that every tiling layout has.
  [[nodiscard]] std::optional<InvalidConfigError> check_extents() const;

  /// The size of the whole ring of a `StageMemory`. A `BiasStageMemory` takes only one of the rows.
  [[nodiscard]] std::int64_t bytes() const {
    const std::int64_t length = order == MatrixOrder::RowMajor ? columns : rows;
    return stages * ((std::int64_t{rows} * columns) + (padding * length)) *
           static_cast<std::int64_t>(size_of(dtype));
  }
};

/// One stage of a ring.
struct StageSlot {
  /// The whole ring's, with vectors of 16 bytes.
  Shared<Number> memory;
  /// The stage's first vector.
  Int start;
};

/// `check(config)` gives the rule that a configuration breaks, if any. It is plain host code.
template <class Layout>
concept TilingValidation = requires(const StageMemoryConfig& config) {
  { Layout::check(config) } -> std::same_as<std::optional<InvalidConfigError>>;
};

/// Says where each tile of a stage lies. `position` counts tiles.
template <class Layout>
concept TilingLayout =
    TilingValidation<Layout> && requires(Scope& s, const StageSlot& stage, const Coords2d& position,
                                         const StageMemoryConfig& config) {
      { Layout::expand_get_tile(s, stage, position, config) } -> std::same_as<StridedTile>;
    };

/// The stage is one matrix, and its tiles are parts of it. So one TMA box fills a whole panel.
struct KILN_API StridedTiling {
  static std::optional<InvalidConfigError> check(const StageMemoryConfig& config);
  static StridedTile expand_get_tile(Scope& s, const StageSlot& stage, const Coords2d& position,
                                     const StageMemoryConfig& config);
};

/// Each tile is a block of memory of its own. They follow one another in row-major order.
struct KILN_API ContiguousTiling {
  static std::optional<InvalidConfigError> check(const StageMemoryConfig& config);
  static StridedTile expand_get_tile(Scope& s, const StageSlot& stage, const Coords2d& position,
                                     const StageMemoryConfig& config);
};

namespace detail {

KILN_API Shared<Number> declare_stages(const Scope& s, const StageMemoryConfig& config,
                                       const std::optional<InvalidConfigError>& refusal,
                                       const std::string& name, Location at);

} // namespace detail

/// The shared memory of a ring.
template <TilingLayout Layout = StridedTiling> class StageMemory {
public:
  /// Throws what the layout's `check` gives.
  StageMemory(const Scope& s, const StageMemoryConfig& config, const std::string& name = "",
              Location at = Location::current())
      : config_(config),
        memory_(detail::declare_stages(s, config, Layout::check(config), name, at)) {}

  [[nodiscard]] const StageMemoryConfig& config() const { return config_; }
  [[nodiscard]] const Shared<Number>& memory() const { return memory_; }

  /// The tile at `position` in one of the stages.
  [[nodiscard]] StridedTile expand_get_tile(Scope& s, Operand<Kind::Int> stage,
                                            const Coords2d& position = {0, 0}) const {
    const Int index(stage.expand(s.builder(), index_type));
    const StageSlot slot{
        memory_, index * Operand<Kind::Int>(memory_.len() / config_.stages, stage.location())};
    return Layout::expand_get_tile(s, slot, position, config_);
  }

private:
  StageMemoryConfig config_;
  Shared<Number> memory_;
};

} // namespace kiln
