// With a loader, each stage has an mbarrier that says it is full, and one that says it is empty.
#include "frontend/src/tile/ring.hpp"

#include "frontend/src/tile/shared_tile.hpp"
#include "frontend/src/tile/tma_store.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/ops/geometry.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/vectors.hpp>

namespace kiln::detail {
namespace {

/// The most rows of a TMA box.
constexpr int most_box_rows = 256;
constexpr int cubes_in_pair = 2;

std::string_view obstacle_to_tma(const Holders& holders, const Feed::Fields& feed,
                                 const StageMemoryConfig& padded) {
  if (padded.rows != feed.shape.rows || padded.columns != feed.shape.columns ||
      feed.shape.rows > most_box_rows) {
    return "has boxes that are not a multiple of 16 rows, up to 256, by a multiple of 32 bytes";
  }
  if (holders.s.builder().rank(feed.tensor) < 2 ||
      !holders.context.form_of(feed.tensor).is_mappable) {
    return "has a tensor that TMA cannot take, or that overlaps an output";
  }
  return holders.teams.size == holders.s.cube_dim().count() ? "" : "serves only part of the cube";
}

} // namespace

// NOLINTBEGIN(bugprone-unchecked-optional-access): the constructor declares the memory.

FeedRing::FeedRing(const Holders& holders, const Feed& given, int most_stages)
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
  const StageMemoryConfig config =
      padded_stages(shape, tensor.type().dtype, settings_.stages * holders.teams.count, feed_->at);
  if (const std::int64_t bytes = config.bytes() / settings_.stages;
      bytes > s.target().max_shared_bytes) {
    fail(ErrorKind::InvalidLaunch, feed_->at,
         "one stage of this feed takes {} bytes of shared memory, and {} has {}; fetch smaller "
         "boxes",
         bytes, s.target().name(), s.target().max_shared_bytes);
  }
  context.survey().feeds.push_back(
      {.most_stages = std::min(feed_->stages.value_or(most_stages), most_stages),
       .stage_bytes = config.bytes() / settings_.stages,
       .at = feed_->at,
       .obstacle_to_tma = obstacle_to_tma(holders, *feed_, config),
       .suits_async_copies = s.target().has(Feature::AsyncCopies)});

  context.set_up([&] {
    memory_.emplace(s, config, "stages", feed_->at);
    if (!context.settings().has_loader) {
      return;
    }
    const int cubes = settings_.is_multicast ? cubes_in_pair : 1;
    std::vector<std::int64_t> box(s.builder().rank(tensor) - 2, 1);
    box.push_back(shape.rows / cubes);
    box.push_back(line_bytes(config.swizzle) / static_cast<int>(size_of(config.dtype)));
    // NOLINTNEXTLINE(modernize-make-unique): a Var cannot be moved.
    signals_.reset(
        new Signals{.map = {Buffer<Number>(tensor), box, config.swizzle},
                    .full = {s, stages(), 1, "full"},
                    .empty = {s, stages(), holders.teams.size / plane_units * cubes, "empty"},
                    .turn = s.constant(0, u32)});
  });
}

ValueId FeedRing::array() const { return Expansion::id_of(memory_->memory().value()); }

SharedTile FeedRing::tile(const Holders& holders, const Int& stage) const {
  return {memory_->expand_get_tile(holders.s, (holders.team_pos() * stages()) + stage),
          feed_->shape};
}

bool FeedRing::fill(const Holders& holders, const Corner& corner, const Int& stage) const {
  const TileShape shape = feed_->shape;
  const BoxAccess box(holders, Buffer<Number>(feed_->tensor), {corner.coords, shape, corner.ends});
  const StridedTile to = tile(holders, stage).memory();
  const int lanes = to.vector_size();
  const bool is_async = holders.s.target().has(Feature::AsyncCopies) && box.lanes() == lanes;

  TileSurvey::Feed& surveyed = holders.context.survey().feeds[number_];
  if (surveyed.obstacle_to_tma.empty() && !box.suits_tma()) {
    surveyed.obstacle_to_tma = "has ends, or a corner that may not be at a multiple of 16 bytes";
  }
  surveyed.suits_async_copies = surveyed.suits_async_copies && is_async;
  for (const Int& coordinate : box.corner()) {
    // A copy that stands here, so that the slice has the loops and branches around the fetch.
    surveyed.coordinates.push_back(Expansion::id_of((coordinate + 0).value()));
  }

  const Number zero = holders.s.constant(0, box.dtype());
  const auto fill_vector = [&](const Int& row, const Int& first) {
    const auto is_element = [&](const Int& column) {
      return (row < shape.rows) & (column < shape.columns);
    };
    if (is_async) {
      const Bool is_wanted = is_element(first);
      return box.copy_async(to[{row, first}], row, first, is_wanted);
    }
    std::vector<Number> parts;
    for (int k = 0; k < lanes; k += box.lanes()) {
      const Int column = first + k;
      parts.push_back(box.read(row, column, box.lanes(), is_element(column), zero));
    }
    to[{row, first}] = join(parts);
  };
  for_each_vector(holders, to, is_async ? Unrolling::Full : Unrolling::None, fill_vector);
  return is_async;
}

// NOLINTEND(bugprone-unchecked-optional-access)

Int FeedRing::stage_at(int age) const {
  return cast((signals_->turn + (age == 0 ? 0 : stages() - age)) % stages(), index_type);
}

Int FeedRing::phase() const { return cast(signals_->turn >= stages(), index_type); }

void FeedRing::request(const Holders& holders, const Corner& corner) const {
  const Scope& s = holders.s;
  holders.context.in_loader([&] {
    const Int stage = stage_at(0);
    const StridedTile to = tile(holders, stage).memory();
    const Mbarrier full = signals_->full[stage];
    const std::vector<Int> origin = corner.coords.expand_origin(s.builder());
    const TileShape shape = feed_->shape;
    signals_->empty[stage].wait(phase() - 1);
    full.arrive_expecting(std::int64_t{shape.rows} * shape.columns *
                          static_cast<std::int64_t>(size_of(to.dtype())));

    // Loads the `part`th of some equal parts of the rows, a panel at a time.
    const auto load = [&](const Int& part, int parts, bool is_for_both) {
      const int rows = shape.rows / parts;
      const StridedTile place = to.part({part, 0}, rows, shape.columns);
      for (int left = 0; left < shape.columns; left += to.panel_width()) {
        TensorMap::Corner at;
        for (std::size_t axis = 0; axis + 2 < origin.size(); ++axis) {
          at.emplace_back(tma_coordinate(origin[axis]));
        }
        at.emplace_back(tma_coordinate(origin.end()[-2] + (part * rows)));
        at.emplace_back(tma_coordinate(origin.back() + left));
        const int panel = left / to.panel_width();
        is_for_both ? signals_->map.multicast(place.panel(panel), at, full, 0b11)
                    : signals_->map.load(place.panel(panel), at, full);
      }
    };
    if (!settings_.is_multicast) {
      return load(holders.constant(0), 1, false);
    }
    s.if_(holders.context.has_partner(), [&] {
       load(s.cube_pos(Axis::X) & 1, cubes_in_pair, true);
     }).else_([&] {
      load(holders.constant(0), cubes_in_pair, false);
      load(holders.constant(1), cubes_in_pair, false);
    });
  });
}

SharedTile FeedRing::take(const Holders& holders) const {
  const Int stage = stage_at(0);
  signals_->full[stage].wait(phase());
  return tile(holders, stage);
}

void FeedRing::release(const Holders& holders, int age) const {
  const Scope& s = holders.s;
  const Int unit = holders.digit({plane_units, 1});
  s.plane_barrier();
  s.if_(unit < (settings_.is_multicast ? cubes_in_pair : 1), [&] {
    const Mbarrier empty = signals_->empty[stage_at(age)];
    // A cube with no partner arrives twice on its own.
    settings_.is_multicast
        ? empty.of_cube(select(holders.context.has_partner(), unit, s.cube_pos(Axis::X) & 1))
              .arrive()
        : empty.arrive();
  });
}

void FeedRing::advance() const {
  Var<Int>& turn = signals_->turn;
  turn = select(turn == (2 * stages()) - 1, 0, turn + 1);
}

} // namespace kiln::detail
