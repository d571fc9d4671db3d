// One feed's stages, and the two ways to fill them.
#pragma once

#include "frontend/src/tile/box.hpp"

#include <kiln/frontend/pipeline.hpp>
#include <kiln/frontend/stage_memory.hpp>
#include <kiln/frontend/tensor_map.hpp>

namespace kiln::detail {

class FeedRing {
public:
  /// Declares the ring as the context's settings say, and adds the feed to its survey.
  FeedRing(const Holders& holders, const Feed& given, int most_stages);

  [[nodiscard]] const std::shared_ptr<const Feed::Fields>& feed() const { return feed_; }
  [[nodiscard]] int stages() const { return settings_.stages; }
  /// The declaration of the ring's memory.
  [[nodiscard]] ValueId array() const;
  [[nodiscard]] SharedTile tile(const Holders& holders, const Int& stage) const;

  /// Has the team's own units fill a stage. Gives whether they have started asynchronous copies.
  bool fill(const Holders& holders, const Corner& corner, const Int& stage) const;

  /// The rest is for a kernel with a loader, in which both roles go round the ring in step.
  /// Has the loader fill the current stage, once that is free.
  void request(const Holders& holders, const Corner& corner) const;
  /// Waits until the current stage is full, and gives its tile.
  [[nodiscard]] SharedTile take(const Holders& holders) const;
  /// Frees the current stage, or with an `age` of 1 the one before, once this plane has read it.
  void release(const Holders& holders, int age) const;
  void advance() const;

  /// Whether a step that has one of its tiles is being expanded.
  bool is_in_use = false;

private:
  /// What both roles use to stay in step.
  struct Signals {
    TensorMap map;
    Mbarriers full;
    Mbarriers empty;
    /// It counts two laps of the ring, and starts again.
    mutable Var<Int> turn;
  };

  [[nodiscard]] Int stage_at(int age) const;
  [[nodiscard]] Int phase() const;

  std::shared_ptr<const Feed::Fields> feed_;
  /// Its position in the survey.
  std::size_t number_;
  TileSettings::Feed settings_;
  std::optional<StageMemory<>> memory_;
  std::unique_ptr<Signals> signals_;
};

} // namespace kiln::detail
