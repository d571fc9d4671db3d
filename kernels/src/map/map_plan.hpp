// Chooses how a map runs. Pure host code.
#pragma once

#include "kernels/src/map/broadcast_layout.hpp"

#include <kiln/runtime/autotuner.hpp>

namespace kiln::detail {

/// In the order of their names in a strategy.
enum class MapRoutine : std::uint8_t {
  Flat,  ///< Each unit takes a few vectors, in the order of the first output's memory.
  Tiles, ///< Inputs that lie the other way are transposed in shared memory, a tile at a time.
};

/// What a strategy forces.
struct MapStrategy {
  /// `vector_size` stands for the knob `vector`.
  MapStrategy(std::string_view operation, std::string_view given, std::optional<int> vector_size);

  std::string_view text;
  std::optional<MapRoutine> routine;
  std::optional<std::int64_t> vector;
  std::optional<std::int64_t> units;
  std::optional<std::int64_t> unroll;
  std::optional<std::int64_t> rows;
  std::optional<std::int64_t> columns;
};

/// Its columns lie along a layout's last axis. In elements.
struct TransposedTile {
  int rows = 0;
  int columns = 0;

  [[nodiscard]] int elements() const { return rows * columns; }
  /// The elements from one column to the next in shared memory. A word more than the rows take
  /// spreads each row over the banks.
  [[nodiscard]] int pitch(StorageType dtype) const;
};

struct MapPlan {
  MapRoutine routine = MapRoutine::Flat;
  int lanes = 1;
  int units = 0;
  std::int64_t cubes = 0;
  /// For `Flat`: the vectors of each unit.
  int unroll = 1;
  /// For `Tiles`, with the layout's axis that their rows are counted along.
  TransposedTile tile{};
  int row_axis = 0;
};

/// Whether an input's neighbours in memory are along `row_axis`, and not along the last axis.
bool is_transposed(const TensorOrScalar& input, int row_axis);

/// Throws if the strategy does not fit.
MapPlan plan_map(const BroadcastLayout& layout, const MapStrategy& strategy, const Target& target);

/// One of the menu's rows for any layout: a view of the tensors, and a strategy for it.
struct GeneralMap {
  BroadcastLayout layout;
  std::string strategy;
};

/// Those that can serve a layout, the quickest first.
std::vector<GeneralMap> general_maps(const BroadcastLayout& layout);

/// In one line for people, which starts with a strategy that forces it.
std::string describe(const MapPlan& plan);

/// The strategies worth timing, the heuristic first.
std::vector<std::string> map_candidates();

/// The layout's part of the key under which they are timed.
TuningKey map_tuning_key(const BroadcastLayout& layout);

} // namespace kiln::detail
