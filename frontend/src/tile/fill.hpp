// Has a team's own units copy a feed's box to a stage.
#pragma once

#include "frontend/src/tile/box.hpp"

#include <kiln/frontend/pipeline.hpp>

namespace kiln::detail {

/// What is left to do once a fill has started, so that a pipeline can put it among its products.
struct Fill {
  using Piece = std::function<void()>;

  /// Each starts an asynchronous copy. Many in a row would fill the queue, and stall the plane.
  std::vector<Piece> copies;
  /// Each stores what has been loaded, which should have had time to arrive.
  std::vector<Piece> stores;
};

/// One box of a feed, of any kind.
class FetchedBox {
public:
  /// Throws unless the corner suits the feed.
  FetchedBox(const Holders& holders, const Feed::Fields& feed, const Corner& corner,
             int stage_lanes);

  [[nodiscard]] const std::vector<Int>& corner() const { return box_ ? box_->corner() : corner_; }
  /// Why TMA cannot start a box there, or nothing.
  [[nodiscard]] std::string_view obstacle_to_tma() const { return obstacle_to_tma_; }
  /// The registers for a unit's share of a stage, or 0 if that is copied asynchronously.
  [[nodiscard]] int held_registers(const StridedTile& stage) const;

  /// Starts to fill a stage: with the box, or with zeros unless `is_wanted`.
  void start(const StridedTile& stage, const Bool& is_wanted, Fill& rest) const;

private:
  /// The stage's vector at a row and a column of the box, and an asynchronous copy of that.
  [[nodiscard]] Number read(const Int& row, const Int& first, int lanes,
                            const Bool& is_wanted) const;
  void copy_async(const AnyPlace& to, const Int& row, const Int& first,
                  const Bool& is_wanted) const;
  [[nodiscard]] Bool is_in_box(const Int& row, const Int& column) const;
  [[nodiscard]] GuardedOffset located(const Int& row, const Int& column) const;

  const Holders& holders_;
  const Feed::Fields& feed_;
  std::vector<Int> corner_;
  std::string_view obstacle_to_tma_;
  /// It is one of the two.
  std::optional<BoxAccess> box_;
  Locator locate_;
  /// The elements of each load.
  int lanes_ = 1;
};

} // namespace kiln::detail
