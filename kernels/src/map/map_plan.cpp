// The heuristics of a map, and the rules that a forced plan must keep.
#include "kernels/src/map/map_plan.hpp"

#include "kernels/src/map/keyed_function.hpp"

#include <kiln/runtime/layout.hpp>

#include <fmt/format.h>
#include <llvm/Support/MathExtras.h>

#include <numeric>

namespace kiln::detail {
namespace {

constexpr std::int64_t usual_map_units = 256;

/// With fewer bytes than this on their way to each unit, a full device leaves the memory idle.
constexpr std::int64_t map_bytes_in_flight = 16;
/// A unit with this many lanes computes for so long between its loads that it needs twice that.
constexpr int many_map_lanes = 8;
constexpr std::int64_t most_usual_map_unroll = 4;
/// The most vectors that a strategy may give a unit. The function is expanded once for each.
constexpr std::int64_t most_map_steps = 64;

/// The tiles of all the transposed inputs. DRAM likes long sides, but a multiprocessor should still
/// hold all the cubes that it has units for.
constexpr std::int64_t usual_staged_bytes = 25000;
/// Each vector of a tile takes an address and a predicate, and more would cost occupancy.
constexpr std::int64_t usual_tile_steps = 8;
/// Tiles shrink this far to give each multiprocessor one.
constexpr std::int64_t small_tile_elements = 1024;
constexpr std::int64_t longest_tile_side = 4096;
/// With fewer columns, a plane's loads reach few enough cache lines without a tile.
constexpr std::int64_t least_tiled_columns = 16;
constexpr std::int64_t least_tile_elements = 256;

/// The axis along which the first input that lies the other way is contiguous.
std::optional<int> find_row_axis(const BroadcastLayout& layout) {
  for (const TensorOrScalar& input : layout.inputs()) {
    for (int axis = 0; axis < layout.shape().size() - 1; ++axis) {
      if (is_transposed(input, axis)) {
        return axis;
      }
    }
  }
  return std::nullopt;
}

class MapPlanner {
public:
  MapPlanner(const BroadcastLayout& layout, const MapStrategy& forced, const Target& target)
      : layout_(layout), forced_(forced), target_(target), row_axis_(find_row_axis(layout)) {}

  [[nodiscard]] MapPlan plan() const {
    require(forced_.vector.value_or(1) <= max_lanes, "a vector has at most 16 lanes");
    require(units() % target_.plane_size == 0 && units() <= target_.max_units_per_cube,
            "a cube has whole planes of 32 units, and at most 1024 units");
    const bool has_tile_knob = forced_.rows || forced_.columns;
    const bool is_tiled = forced_.routine ? forced_.routine == MapRoutine::Tiles
                                          : has_tile_knob || (!forced_.unroll && prefers_tiles());
    require(is_tiled ? !forced_.unroll : !has_tile_knob,
            "unroll is for flat, and rows and columns are for tiles");
    const MapPlan plan = is_tiled ? tiles() : flat();
    require(plan.cubes <= target_.max_cubes.x, "it needs more cubes than a grid can have");
    return plan;
  }

private:
  void require(bool holds, std::string_view reason) const {
    if (!holds) {
      refuse_strategy(forced_.text, "a map over " + to_string(layout_.shape()), reason);
    }
  }

  [[nodiscard]] std::int64_t units() const { return forced_.units.value_or(usual_map_units); }
  [[nodiscard]] std::int64_t rows() const { return layout_.shape()[row_axis_.value_or(0)]; }
  [[nodiscard]] std::int64_t columns() const { return layout_.shape()[-1]; }

  [[nodiscard]] MapPlan flat() const {
    const int lanes = static_cast<int>(forced_.vector.value_or(layout_.best_vector()));
    const std::int64_t vectors = ceil_div(layout_.size(), lanes);
    const std::int64_t unroll = forced_.unroll.value_or(usual_unroll(lanes, vectors));
    require(unroll <= most_map_steps, "a unit takes at most 64 vectors");
    return {.lanes = lanes,
            .units = static_cast<int>(units()),
            .cubes = ceil_div(vectors, units() * unroll),
            .unroll = static_cast<int>(unroll)};
  }

  /// A problem that does not fill the device is better spread over more units.
  [[nodiscard]] std::int64_t usual_unroll(int lanes, std::int64_t vectors) const {
    std::int64_t bytes = 0;
    for (const TensorOrScalar& input : layout_.inputs()) {
      const auto* view = std::get_if<Tensor>(&input);
      if (view != nullptr && std::ranges::count(view->strides(), 0) == 0) {
        bytes += lanes * static_cast<std::int64_t>(size_of(view->dtype()));
      }
    }
    const std::int64_t fillings =
        vectors / (std::int64_t{target_.multiprocessors} * target_.max_units_per_multiprocessor);
    const std::int64_t in_flight = map_bytes_in_flight * (lanes >= many_map_lanes ? 2 : 1);
    const std::int64_t wanted = ceil_div(in_flight, std::max<std::int64_t>(bytes, 1));
    return power_above(std::min({wanted, fillings, most_usual_map_unroll}));
  }

  [[nodiscard]] bool prefers_tiles() const {
    if (!row_axis_ || columns() < least_tiled_columns) {
      return false;
    }
    const TransposedTile tile = tile_shape();
    return tile.elements() >= least_tile_elements && fits_rows(tile, tile_lanes(tile));
  }

  [[nodiscard]] MapPlan tiles() const {
    require(row_axis_.has_value(), "no input is contiguous along another axis than the output");
    for (const std::int64_t side : {forced_.rows.value_or(1), forced_.columns.value_or(1)}) {
      require(side == power_above(side) && side <= longest_tile_side,
              "a tile's rows and columns are powers of two up to 4096");
    }
    const TransposedTile tile = tile_shape();
    const int lanes = tile_lanes(tile);
    require(fits_rows(tile, lanes), "its vectors must divide the columns, also those of a tile");
    require(staged_bytes(tile) <= target_.max_shared_bytes, "its tiles overflow shared memory");
    require(tile.elements() <= most_map_steps * units(),
            "a unit takes at most 64 elements of a tile");
    return {.routine = MapRoutine::Tiles,
            .lanes = lanes,
            .units = static_cast<int>(units()),
            .cubes = layout_.size() / rows() / columns() * ceil_div(rows(), tile.rows) *
                     ceil_div(columns(), tile.columns),
            .tile = tile,
            .row_axis = row_axis_.value_or(0)};
  }

  /// It doubles a side at a time, and goes on with the other where the problem is thin.
  [[nodiscard]] TransposedTile tile_shape() const {
    TransposedTile tile{.rows = static_cast<int>(forced_.rows.value_or(1)),
                        .columns = static_cast<int>(forced_.columns.value_or(1))};
    const std::int64_t lanes = std::gcd(columns(), layout_.best_vector());
    // Ragged rows split a sector at each end of a tile, so their tiles are four times as wide as
    // deep. Elements narrower than a word lose more by the extra steps than they gain.
    const bool is_ragged = lanes == 1;
    const bool has_words = size_of(layout_.outputs().front().dtype()) >= 4;
    const std::int64_t steps = usual_tile_steps * (is_ragged && has_words ? 2 : 1);
    const std::int64_t most_elements =
        std::min({std::max(layout_.size() / target_.multiprocessors, small_tile_elements),
                  steps * lanes * units(), most_map_steps * units()});
    for (;;) {
      const bool can_widen =
          !forced_.columns && tile.columns < std::min(columns(), longest_tile_side);
      const bool can_deepen = !forced_.rows && tile.rows < std::min(rows(), longest_tile_side);
      const bool is_narrow = tile.columns < tile.rows * (is_ragged ? 4 : 1);
      TransposedTile larger = tile;
      (can_widen && (is_narrow || !can_deepen) ? larger.columns : larger.rows) *= 2;
      if (!(can_widen || can_deepen) || larger.elements() > most_elements ||
          staged_bytes(larger) > usual_staged_bytes) {
        return tile;
      }
      tile = larger;
    }
  }

  [[nodiscard]] std::int64_t staged_bytes(TransposedTile tile) const {
    std::int64_t bytes = 0;
    for (const TensorOrScalar& input : layout_.inputs()) {
      if (is_transposed(input, row_axis_.value_or(0))) {
        const StorageType dtype = std::get<Tensor>(input).dtype();
        bytes += static_cast<std::int64_t>(
            llvm::alignTo(size_of(dtype) * tile.columns * tile.pitch(dtype), 16));
      }
    }
    return bytes;
  }

  [[nodiscard]] int tile_lanes(TransposedTile tile) const {
    // A CPU has its units in vectors already, and would have to take wider ones apart.
    int lanes = target_.is_cpu() ? 1 : std::min(layout_.best_vector(), tile.columns);
    while (!fits_rows(tile, lanes)) {
      lanes /= 2;
    }
    return static_cast<int>(forced_.vector.value_or(lanes));
  }

  [[nodiscard]] bool fits_rows(TransposedTile tile, int lanes) const {
    return columns() % lanes == 0 && tile.columns % lanes == 0;
  }

  const BroadcastLayout& layout_;
  const MapStrategy& forced_;
  const Target& target_;
  std::optional<int> row_axis_;
};

} // namespace

MapStrategy::MapStrategy(std::string_view operation, std::string_view given,
                         std::optional<int> vector_size)
    : text(given.empty() || given == autotune ? heuristic : given) {
  const std::optional<std::size_t> named = parse_strategy(operation, text, {"flat", "tiles"},
                                                          {{"vector", &vector},
                                                           {"units", &units},
                                                           {"unroll", &unroll},
                                                           {"rows", &rows},
                                                           {"columns", &columns}});
  routine = named ? std::optional(static_cast<MapRoutine>(*named)) : std::nullopt;
  if (vector_size) {
    if (*vector_size < 1 || vector.value_or(*vector_size) != *vector_size) {
      refuse_strategy(text, fmt::format("vectors of {}", *vector_size),
                      "force one size, from 1 to 16");
    }
    vector = *vector_size;
  }
}

int TransposedTile::pitch(StorageType dtype) const {
  return rows + std::max(4 / static_cast<int>(size_of(dtype)), 1);
}

bool is_transposed(const TensorOrScalar& input, int row_axis) {
  const auto* view = std::get_if<Tensor>(&input);
  return view != nullptr && std::abs(view->strides()[row_axis]) == 1 &&
         std::abs(view->strides()[-1]) > 1;
}

MapPlan plan_map(const BroadcastLayout& layout, const MapStrategy& strategy, const Target& target) {
  return MapPlanner(layout, strategy, target).plan();
}

std::vector<GeneralMap> general_maps(const BroadcastLayout& layout) {
  constexpr int tiled_rank = 4;
  const Dims& shape = layout.shape();
  std::vector<GeneralMap> rows;
  if (const std::optional<int> lanes = layout.dense_vector()) {
    rows.push_back({layout.with_tails(), fmt::format("flat,unroll=2,vector={}", *lanes)});
  }
  // With more tensors, each choice of those that are transposed would be a kernel.
  if (const std::optional<int> axis = find_row_axis(layout);
      axis && shape.size() <= tiled_rank && tensors_among(layout.inputs()).size() == 1 &&
      std::min(shape[*axis], shape[-1]) >= least_tiled_columns) {
    rows.push_back({layout.strided(tiled_rank), "tiles,rows=32,columns=64,vector=1"});
  }
  for (const int rank : {2, 4, max_rank}) { // Each axis but the first costs a division.
    if (shape.size() <= rank) {
      rows.push_back({layout.strided(rank), "flat,unroll=4,vector=1"});
    }
  }
  return rows;
}

std::string describe(const MapPlan& plan) {
  const std::string routine =
      plan.routine == MapRoutine::Flat
          ? fmt::format("flat,unroll={}", plan.unroll)
          : fmt::format("tiles,rows={},columns={}", plan.tile.rows, plan.tile.columns);
  return fmt::format("{},units={},vector={} in {} {}", routine, plan.units, plan.lanes, plan.cubes,
                     plan.cubes == 1 ? "cube" : "cubes");
}

std::vector<std::string> map_candidates() {
  std::vector<std::string> candidates{std::string(heuristic)};
  for (const int units : {128, 256, 512}) {
    for (const int unroll : {1, 2, 4}) {
      candidates.push_back(fmt::format("flat,unroll={},units={}", unroll, units));
    }
  }
  for (const auto& [rows, columns, units] : std::to_array<std::array<int, 3>>({{32, 32, 128},
                                                                               {32, 32, 256},
                                                                               {32, 64, 256},
                                                                               {64, 32, 256},
                                                                               {64, 64, 128},
                                                                               {64, 64, 256},
                                                                               {64, 64, 512},
                                                                               {32, 128, 256},
                                                                               {128, 32, 256},
                                                                               {64, 128, 512},
                                                                               {128, 64, 512},
                                                                               {128, 128, 512}})) {
    candidates.push_back(fmt::format("tiles,rows={},columns={},units={}", rows, columns, units));
  }
  return candidates;
}

TuningKey map_tuning_key(const BroadcastLayout& layout) {
  const std::optional<int> row_axis = find_row_axis(layout);
  const int lanes = layout.best_vector();
  TuningKey key{.dtypes = dtypes_of(layout.inputs()), .sizes = {layout.size()}};
  if (row_axis) {
    key.sizes.push_back(layout.shape()[*row_axis]);
    key.sizes.push_back(layout.shape()[-1]);
  }
  constexpr std::array names{"dense ", "vectors ", "repeated ", "lanes ", "scalar "};
  const auto name_for = [&](const Tensor* view) {
    const Transfer transfer = view != nullptr ? layout.transfer_of(*view, lanes) : Transfer::Scalar;
    return names.at(static_cast<std::size_t>(transfer));
  };
  for (const TensorOrScalar& input : layout.inputs()) {
    key.layout += row_axis && is_transposed(input, *row_axis)
                      ? "turned "
                      : name_for(std::get_if<Tensor>(&input));
  }
  for (const Tensor& output : layout.outputs()) {
    key.dtypes.push_back(output.dtype());
    key.layout += name_for(&output);
  }
  key.layout += 'x' + std::to_string(lanes);
  return key;
}

} // namespace kiln::detail
