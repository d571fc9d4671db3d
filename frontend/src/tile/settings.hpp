// What a kernel with tiles is expanded under, and how one expansion decides that for the next.
#pragma once

#include "frontend/src/tile/analysis.hpp"
#include "runtime/src/device/launch_form.hpp"

#include <kiln/frontend/accumulator.hpp>

namespace kiln::detail {

/// How a product is computed, and how its factors lie in shared memory.
struct ProductForm {
  DotInstruction instruction;
  MatrixOrder a = MatrixOrder::RowMajor;
  MatrixOrder b = MatrixOrder::RowMajor;
  /// The dtype of the factors, if the last slice of each product may wait for the next product.
  std::optional<StorageType> waiting{};
};

/// The defaults are those of a survey: an expansion in which each pipeline has one stage, which the
/// cube's own units fill. Feeds and stores are numbered in the order of the expansion.
struct TileSettings {
  struct Feed {
    int stages = 1;
    /// Whether each cube of a cluster loads a part of each box for all of them.
    bool is_multicast = false;
  };

  Dim3 cube_dim;
  bool may_choose_units = false;
  bool is_survey = true;
  /// Whether one more warpgroup fills every feed, by TMA.
  bool has_loader = false;
  /// Whether the cubes make clusters of two, which the launch did not ask for.
  bool has_pairs = false;
  /// Whether a pipeline's feeds share their mbarriers, since none could be freed before the others.
  bool has_joint_signals = false;
  /// Whether `wgmma` or TMA may read what units write to a stage.
  bool reads_stages_by_proxy = true;
  std::vector<Feed> feeds{};
  /// Whether each store goes through shared memory: to TMA, or to be written along its rows.
  std::vector<bool> staged_stores{};
  /// A kernel's only accumulator need agree with no other, so it is laid out to suit its product.
  std::optional<ProductForm> lone_product{};
};

/// What an expansion did with tiles.
struct TileSurvey {
  struct Feed {
    int most_stages = 1;
    std::int64_t stage_bytes = 0;
    Location at{};
    /// Why TMA cannot fetch each of its boxes for the whole cube, or nothing.
    std::string_view obstacle_to_tma{};
    bool is_shared_in_cluster = false;
    /// The registers in which a unit would hold its share of a box, where it cannot copy that
    /// asynchronously.
    int held_registers = 0;
    /// The coordinates of all its boxes.
    Block coordinates{};
  };

  /// A `for_each_tile`.
  struct Walk {
    IdRange instructions;
    ValueId row{};
    /// The loop, and the coordinates in which the two cubes of a pair agree.
    Block shared{};
    bool is_outermost = false;
  };

  struct Store {
    ValueId tensor{};
    IdRange instructions;
    /// The shared memory that it would need to be staged, or 0 if it cannot be.
    std::int64_t staging_bytes = 0;
    bool is_for_tma = false;
    bool is_final = false;
  };

  /// The elements of the largest tile and of the largest accumulator, and the rows of that.
  std::int64_t largest_tile = 0;
  std::int64_t largest_sum = 0;
  int sum_rows = 0;
  int sums = 0;
  int products = 0;
  /// Whether an accumulator is read or set in a block within the one that made it.
  bool has_inner_uses = false;
  /// Whether some step fetches from only some of its pipeline's feeds.
  bool has_partial_steps = false;
  std::optional<ProductForm> last_product{};
  std::vector<Feed> feeds{};
  std::vector<Walk> walks{};
  std::vector<Store> stores{};
};

/// The settings for another expansion, or nothing if the one that gave this survey is the last.
std::optional<TileSettings> next_settings(const TileSettings& current, const TileSurvey& survey,
                                          const Function& function, const LaunchForm& form);

} // namespace kiln::detail
