// Declares a ring, and tells the survey how it could be filled.
#include "frontend/src/tile/ring.hpp"

#include "frontend/src/tile/shared_tile.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/ops/geometry.hpp"

namespace kiln::detail {
namespace {

/// The most rows of a TMA box.
constexpr int most_box_rows = 256;

std::string_view obstacle_to_tma(const Holders& holders, const Feed::Fields& feed,
                                 const StageMemoryConfig& padded) {
  if (padded.rows != feed.shape.rows || padded.columns != feed.shape.columns ||
      feed.shape.rows > most_box_rows) {
    return "has boxes that are not a multiple of 16 rows, up to 256, by a multiple of 32 bytes";
  }
  const LaunchForm::TensorForm form = holders.context.form_of(feed.tensor);
  if (holders.s.builder().rank(feed.tensor) < 2 || !form.is_mappable || form.is_aliased) {
    return "has a tensor that TMA cannot take, or that overlaps an output";
  }
  if (!feed.window.empty() && !allows_im2col(feed.window)) {
    return "has a window that TMA cannot take";
  }
  return holders.teams.size == holders.s.cube_dim().count() ? "" : "serves only part of the cube";
}

/// Each cube's part of a box must be whole patterns of the swizzle.
bool can_share(const Holders& holders, const Feed::Fields& feed) {
  const std::int64_t cubes = holders.s.cluster_dim().count();
  return feed.is_shared_in_cluster && feed.window.empty() && cubes > 1 &&
         feed.shape.rows % (cubes * swizzle_pattern_lines) == 0;
}

} // namespace

// NOLINTBEGIN(bugprone-unchecked-optional-access): the constructor declares the memory.

FeedRing::FeedRing(const Holders& holders, const Feed& given, int most_stages,
                   const FeedRing* previous)
    : feed_(given.fields()), number_(holders.context.survey().feeds.size()) {
  TileContext& context = holders.context;
  const Scope& s = holders.s;
  const ir::Value& tensor = feed_->tensor;
  const TileShape shape = feed_->shape;
  if (!context.settings().is_survey) {
    if (number_ >= context.settings().feeds.size()) {
      fail(ErrorKind::InvalidKernel, holders.at,
           "the kernel has more feeds than when it was first expanded; have its code depend only "
           "on its arguments");
    }
    settings_ = context.settings().feeds[number_];
  }
  config_ =
      padded_stages(shape, tensor.type().dtype, settings_.stages * holders.teams.count, feed_->at);
  // The tensor cores take each f64 by itself, and a vector's lanes would have to be moved apart.
  if (config_.dtype == f64 && !s.target().is_cpu()) {
    config_.vector_size = 1;
  }
  if (const std::int64_t bytes = config_.bytes() / settings_.stages;
      bytes > s.target().max_shared_bytes) {
    fail(ErrorKind::InvalidLaunch, feed_->at,
         "one stage of this feed takes {} bytes of shared memory, and {} has {}; fetch smaller "
         "boxes",
         bytes, s.target().name(), s.target().max_shared_bytes);
  }
  context.survey().feeds.push_back(
      {.most_stages = std::min(feed_->stages.value_or(most_stages), most_stages),
       .stage_bytes = config_.bytes() / settings_.stages,
       .at = feed_->at,
       .obstacle_to_tma = obstacle_to_tma(holders, *feed_, config_),
       .is_shared_in_cluster = can_share(holders, *feed_)});

  context.set_up([&] {
    const auto elements = config_.bytes() / static_cast<std::int64_t>(size_of(config_.dtype));
    memory_.emplace(s.shared(config_.dtype, elements / config_.lanes(),
                             {.vector_size = config_.lanes(), .name = "stages"}, feed_->at));
    const TileSettings& all = context.settings();
    if (!all.has_loader) {
      return;
    }
    const auto cubes = [&](bool is_multicast) {
      return is_multicast ? static_cast<int>(context.cluster().count()) : 1;
    };
    loads_ = std::make_unique<BoxLoads>(*feed_, config_.swizzle, cubes(settings_.is_multicast));
    if (!all.has_joint_signals) {
      signals_ = std::make_shared<StageSignals>(holders, stages(), cubes(settings_.is_multicast));
    } else if (previous == nullptr) {
      signals_ = std::make_shared<StageSignals>(
          holders, stages(),
          cubes(std::ranges::any_of(all.feeds, &TileSettings::Feed::is_multicast)));
    } else {
      signals_ = previous->signals_;
    }
  });
}

ValueId FeedRing::array() const { return Expansion::id_of(memory_->value()); }

SharedTile FeedRing::tile(const Holders& holders, const Int& stage) const {
  const Int start = ((holders.team_pos() * stages()) + stage) *
                    (config_.rows * config_.columns / config_.lanes());
  return {
      StridedTile(*memory_, start,
                  {.rows = config_.rows, .columns = config_.columns, .swizzle = config_.swizzle}),
      feed_->shape};
}

void FeedRing::fill(const Holders& holders, const Corner& corner, const Int& stage,
                    const Bool& is_wanted, Fill& rest) const {
  const FetchedBox box(holders, *feed_, corner, config_.lanes());
  const StridedTile to = tile(holders, stage).memory();
  TileSurvey::Feed& surveyed = holders.context.survey().feeds[number_];
  if (surveyed.obstacle_to_tma.empty() || corner.locate) {
    surveyed.obstacle_to_tma = box.obstacle_to_tma();
  }
  surveyed.held_registers = std::max(surveyed.held_registers, box.held_registers(to));
  for (const Int& coordinate : box.corner()) {
    // A copy that stands here, so that the slice has the loops and branches around the fetch.
    surveyed.coordinates.push_back(Expansion::id_of((coordinate + 0).value()));
  }
  box.start(to, is_wanted, rest);
}

// NOLINTEND(bugprone-unchecked-optional-access)

} // namespace kiln::detail
