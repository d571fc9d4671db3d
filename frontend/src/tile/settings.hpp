// What a kernel with tiles is expanded under, and how one expansion decides that for the next.
#pragma once

#include "frontend/src/tile/analysis.hpp"
#include "runtime/src/device/launch_form.hpp"

namespace kiln::detail {

/// The defaults are those of a survey: an expansion in which each pipeline has one stage, which the
/// cube's own units fill. Feeds and stores are numbered in the order of the expansion.
struct TileSettings {
  struct Feed {
    int stages = 1;
    /// Whether each cube of a pair loads half of each box for both.
    bool is_multicast = false;
  };

  Dim3 cube_dim;
  bool may_choose_units = false;
  bool is_survey = true;
  /// Whether one more warpgroup fills every feed, by TMA.
  bool has_loader = false;
  std::vector<Feed> feeds{};
  /// Whether each store goes through TMA.
  std::vector<bool> tma_stores{};

  /// Whether the cubes make clusters of two.
  [[nodiscard]] bool has_pairs() const { return std::ranges::any_of(feeds, &Feed::is_multicast); }
};

/// What an expansion did with tiles.
struct TileSurvey {
  struct Feed {
    int most_stages = 1;
    std::int64_t stage_bytes = 0;
    Location at{};
    /// Why TMA cannot fetch each of its boxes for the whole cube, or nothing.
    std::string_view obstacle_to_tma{};
    /// Whether units can copy each of them asynchronously.
    bool suits_async_copies = true;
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
    /// The shared memory that it would need to go through TMA, or 0 if it cannot.
    std::int64_t staging_bytes = 0;
  };

  /// The elements of the largest tile and of the largest accumulator, and the rows of that.
  std::int64_t largest_tile = 0;
  std::int64_t largest_sum = 0;
  int sum_rows = 0;
  std::vector<Feed> feeds{};
  std::vector<Walk> walks{};
  std::vector<Store> stores{};
};

/// The settings for another expansion, or nothing if the one that gave this survey is the last.
std::optional<TileSettings> next_settings(const TileSettings& current, const TileSurvey& survey,
                                          const Function& function, const LaunchForm& form);

} // namespace kiln::detail
