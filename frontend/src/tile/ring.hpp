// One feed's stages, and the two ways to fill them.
#pragma once

#include "frontend/src/tile/box_loads.hpp"
#include "frontend/src/tile/fill.hpp"
#include "frontend/src/tile/signals.hpp"

#include <kiln/frontend/stage_memory.hpp>

namespace kiln::detail {

class FeedRing {
public:
  /// Declares the ring as the context's settings say, and adds the feed to its survey. `previous`
  /// is the pipeline's ring before this one, if there is one.
  FeedRing(const Holders& holders, const Feed& given, int most_stages, const FeedRing* previous);

  [[nodiscard]] const std::shared_ptr<const Feed::Fields>& feed() const { return feed_; }
  [[nodiscard]] int stages() const { return settings_.stages; }
  /// The declaration of the ring's memory.
  [[nodiscard]] ValueId array() const;
  [[nodiscard]] SharedTile tile(const Holders& holders, const Int& stage) const;

  /// Has the team's own units start to fill a stage, as `FetchedBox::start` does.
  void fill(const Holders& holders, const Corner& corner, const Int& stage, const Bool& is_wanted,
            Fill& rest) const;

  /// Only a kernel with a loader has these two. Rings may share their signals.
  [[nodiscard]] const BoxLoads& loads() const { return *loads_; }
  [[nodiscard]] const StageSignals& signals() const { return *signals_; }

  /// Whether a step that has one of its tiles is being expanded.
  bool is_in_use = false;

private:
  std::shared_ptr<const Feed::Fields> feed_;
  /// Its position in the survey.
  std::size_t number_;
  TileSettings::Feed settings_;
  StageMemoryConfig config_;
  std::optional<Shared<Number>> memory_;
  std::unique_ptr<const BoxLoads> loads_;
  std::shared_ptr<const StageSignals> signals_;
};

} // namespace kiln::detail
