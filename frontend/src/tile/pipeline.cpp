// A pipeline's loop, in its two forms. With a loader, each step asks for its boxes and takes them,
// and the loader's copy of the loop runs ahead by itself. Without one, `fetch` is expanded again
// for the steps that the cube's own units run ahead.
#include "frontend/src/tile/ring.hpp"
#include "frontend/src/tile/shared_tile.hpp"
#include "frontend/src/tile/step_order.hpp"
#include "frontend/src/tile/walk.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/op_table.hpp"

#include <kiln/frontend/async_copy.hpp>
#include <kiln/frontend/casts.hpp>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/ScopeExit.h>

#include <deque>

namespace kiln {
namespace detail {

class PipelineState {
public:
  ir::Builder builder;
  UnitGroups teams;
  std::deque<FeedRing> rings{};
};

void refuse_consumer(std::size_t tiles, Location at) {
  fail(ErrorKind::InvalidKernel, at,
       "this step has {} corners; give it 1 to {}, and give its function a SharedTile for each",
       tiles, most_feeds_of_a_step);
}

namespace {

using Fetch = std::function<Corners(const Int&)>;

/// Far more than fit of any useful tile.
constexpr int most_pipeline_stages = 64;

/// Expands one `for_each` or `fetch`.
class StepExpander {
public:
  StepExpander(PipelineState& pipeline, const Fetch& fetch, const Consume& consume, Location at)
      : holders_(pipeline.builder, at), s_(holders_.s), expansion_(holders_.context.expansion()),
        pipeline_(pipeline), fetch_(fetch), consume_(consume) {
    if (holders_.teams != pipeline.teams) {
      fail(ErrorKind::InvalidKernel, at,
           "this pipeline belongs to another team, of {} units; make it in this one",
           pipeline.teams.size);
    }
    holders_.context.require_whole_team("a pipeline's step", at);
  }

  void expand_step() {
    const Int zero = holders_.constant(0);
    if (holders_.context.settings().has_loader) {
      holders_.context.await_launch_in_loader();
      release_each(consume_from_loader(zero));
    } else {
      step_alone(zero);
    }
  }

  void expand_loop(const Range& steps) {
    if (holders_.context.settings().has_loader) {
      return loop_with_loader(steps);
    }
    // A branch that the passes remove shows which feeds the steps use.
    s_.if_(false, [&] { fetched(Int(steps.bounds()[0])); });
    int stages = most_pipeline_stages;
    for (const FeedRing* ring : rings_) {
      stages = std::min(stages, ring->stages());
    }
    if (stages > 1) {
      return loop_ahead(steps, stages);
    }
    for (const Int i : steps.unroll(1)) {
      holders_.context.require_whole_team("a pipeline's step", holders_.at);
      step_alone(i);
    }
  }

private:
  /// Calls `fetch`, and finds each corner's ring.
  Corners fetched(const Int& counter) {
    const ValueId first = expansion_.next_id();
    Corners corners = [&] {
      const Attribution own_lines(s_.builder(), {});
      return fetch_(counter);
    }();
    fetching_ = {first, expansion_.next_id()};
    rings_.clear();
    for (const Corner& corner : corners) {
      const auto named =
          std::ranges::find(pipeline_.rings, corner.feed.get(),
                            [](const FeedRing& ring) -> const void* { return ring.feed().get(); });
      if (corner.feed ? named == pipeline_.rings.end() : corners.size() != pipeline_.rings.size()) {
        fail(ErrorKind::InvalidKernel, holders_.at,
             "give a corner for each of this pipeline's {} feeds, or name some of them with "
             "feed.at(corner)",
             pipeline_.rings.size());
      }
      FeedRing* const ring = corner.feed ? &*named : &pipeline_.rings[rings_.size()];
      if (ring->is_in_use || std::ranges::count(rings_, ring) > 0) {
        fail(ErrorKind::InvalidKernel, holders_.at,
             "the feed made at {} gives one tile at a time; add a second Feed of that tensor",
             to_string(ring->feed()->at));
      }
      rings_.push_back(ring);
    }
    holders_.context.survey().has_partial_steps |= rings_.size() < pipeline_.rings.size();
    return corners;
  }

  void call_consume(const Int& counter, const std::vector<SharedTile>& tiles) const {
    const auto mark = [&](bool is_in_use) {
      for (FeedRing* ring : rings_) {
        ring->is_in_use = is_in_use;
      }
    };
    mark(true);
    const auto unmark = llvm::make_scope_exit([&] { mark(false); });
    const std::size_t depth = expansion_.open_blocks().size();
    const auto is_over = std::make_shared<bool>(false);
    std::vector<SharedTile> lent;
    lent.reserve(tiles.size());
    for (const SharedTile& tile : tiles) {
      lent.emplace_back(tile.memory(), tile.shape(), is_over);
    }
    {
      const Attribution own_lines(s_.builder(), {});
      consume_(counter, lent);
    }
    *is_over = true;
    expansion_.watcher->before_exit(depth);
  }

  /// Throws unless the fetch can run ahead of this step, which is the rest of the current block.
  void check_independence(std::size_t first) const {
    const Function& function = expansion_.function();
    const Block& block = expansion_.current_block();
    const Block step(block.begin() + static_cast<std::ptrdiff_t>(first), block.end());
    for (auto id = fetching_.first; id != fetching_.stop; id = ValueId(index_of(id) + 1)) {
      const Instruction& own = function[id];
      const bool reads = own.op == Op::Get || is_plain_load(own.op);
      const auto writes_there = [&](const Instruction& other) {
        return info(other.op).effect == Effect::Ordered && !other.operands.empty() &&
               other.operands[0] == own.operands[0];
      };
      if (const auto writer = reads ? find_in(function, step, writes_there) : std::nullopt) {
        fail(
            ErrorKind::InvalidKernel, own.location,
            "a fetch runs ahead of its loop, so it cannot read what the loop writes at {}; compute "
            "the corner from the counter, or use pipeline.fetch in a plain loop",
            to_string(function[*writer].location));
      }
      const bool is_own_state = own.op == Op::Var || own.op == Op::Assert || !own.blocks.empty() ||
                                (own.op == Op::Set && fetching_.contains(own.operands[0]));
      if (info(own.op).effect == Effect::Ordered && !is_own_state) {
        fail(ErrorKind::InvalidKernel, own.location,
             "a fetch runs ahead of its loop, so it can have no effect, such as this {}; compute "
             "the corner from the counter",
             info(own.op).name);
      }
    }
    refuse_jumps(step, false);
  }

  void refuse_jumps(const Block& block, bool is_in_inner_loop) const {
    for (const ValueId id : block) {
      const Instruction& own = expansion_.function()[id];
      if (own.op == Op::Return || (is_jump(own.op) && !is_in_inner_loop)) {
        fail(ErrorKind::InvalidKernel, own.location,
             "a {} cannot leave a pipeline's step, whose next boxes are on their way; put the rest "
             "of the step under an if_",
             info(own.op).name);
      }
      for (const Block& inner : own.blocks) {
        refuse_jumps(inner, is_in_inner_loop || is_loop(own.op));
      }
    }
  }

  Fill start_fill(const Int& counter, const Int& stage, const Bool& is_wanted) {
    Fill rest;
    for (std::size_t i = 0; const Corner& corner : fetched(counter)) {
      rings_[i++]->fill(holders_, corner, stage, is_wanted, rest);
    }
    return rest;
  }

  static void run_pieces(std::span<const Fill::Piece> pieces) {
    for (const Fill::Piece& piece : pieces) {
      piece();
    }
  }

  void commit() const {
    if (s_.target().has(Feature::AsyncCopies)) {
      commit_copies(s_);
    }
  }

  void await_copies(int pending) const {
    if (s_.target().has(Feature::AsyncCopies)) {
      wait_for_copies(s_, pending);
    }
  }

  /// Only `wgmma` and TMA need a fence, which takes long.
  void publish_stage() const {
    holders_.context.settings().reads_stages_by_proxy ? publish_shared(holders_)
                                                      : holders_.barrier();
  }

  void consume_stage(const Int& counter, const Int& stage) const {
    std::vector<SharedTile> tiles;
    tiles.reserve(rings_.size());
    for (const FeedRing* ring : rings_) {
      tiles.push_back(ring->tile(holders_, stage));
    }
    call_consume(counter, tiles);
  }

  /// Fills the first stage and consumes it. A survey expands every step in this way.
  void step_alone(const Int& counter) {
    const Int stage = holders_.constant(0);
    holders_.barrier();
    const Fill rest = start_fill(counter, stage, s_.constant(true, boolean));
    run_pieces(rest.copies);
    run_pieces(rest.stores);
    if (!rest.copies.empty()) {
      commit();
      await_copies(0);
    }
    publish_stage();
    const std::size_t first = expansion_.position();
    consume_stage(counter, stage);
    check_independence(first);
  }

  /// Whether a range has this counter, which is not before its start.
  [[nodiscard]] static Bool reaches(const Range& steps, const Int& counter) {
    const Int stop = cast(Int(steps.bounds()[1]), counter.dtype());
    return select(Int(steps.bounds()[2]) > 0, (counter < stop), (counter > stop));
  }

  /// One barrier a step shows both that this step's stage has landed, and that the last one's is
  /// free.
  void loop_ahead(const Range& steps, int stages) {
    const int ahead = stages - 1;
    // Past the last step it fills with zeros, since a branch would keep it apart from the products.
    const auto fill_ahead = [&](const Int& from, const Int& distance, const Int& stage) {
      const Int stride = cast(Int(steps.bounds()[2]), index_type);
      const Int later = cast(from, index_type) + (distance * stride);
      const Bool exists = reaches(steps, later);
      return start_fill(cast(select(exists, later, cast(from, index_type)), from.dtype()), stage,
                        exists);
    };
    const Int start(steps.bounds()[0]);
    holders_.barrier();
    for (const Int stage :
         s_.range(select(reaches(steps, start), holders_.constant(ahead), 0)).unroll(1)) {
      const Fill rest = fill_ahead(start, stage, stage);
      run_pieces(rest.copies);
      run_pieces(rest.stores);
      commit();
    }
    Var turn = s_.constant(0, u32);
    for (const Int i : steps.unroll(1)) {
      await_copies(ahead - 1);
      publish_stage();
      const Int freed = cast(select(turn == 0, ahead, turn - 1), index_type);
      const Fill rest = fill_ahead(i, holders_.constant(ahead), freed);
      const StepCode step(expansion_, expansion_.position());
      consume_stage(i, cast(min(turn, ahead), index_type));
      const std::vector<std::size_t> places = step.places_for_copies(rest.copies.size());
      for (std::size_t copy = places.size(); copy-- > 0;) {
        insert_at(expansion_, places[copy], rest.copies[copy]);
      }
      run_pieces(rest.stores);
      commit();
      turn = select(turn == ahead, 0, turn + 1);
    }
    await_copies(0);
  }

  /// The step's rings, in groups that share their signals.
  [[nodiscard]] std::vector<std::span<FeedRing* const>> signal_groups() const {
    const std::size_t each = holders_.context.settings().has_joint_signals ? rings_.size() : 1;
    std::vector<std::span<FeedRing* const>> groups;
    for (std::size_t first = 0; first < rings_.size(); first += each) {
      groups.push_back(std::span(rings_).subspan(first, each));
    }
    return groups;
  }

  void request(std::span<FeedRing* const> group, std::span<const Corner> corners) const {
    const StageSignals& signals = group.front()->signals();
    std::vector<std::vector<Int>> origins;
    std::vector bytes{holders_.constant(0)};
    for (const auto [ring, corner] : llvm::zip(group, corners)) {
      origins.push_back(corner.coords.expand_origin(s_.builder()));
      bytes.push_back(bytes.back() + ring->loads().bytes(holders_, origins.back()));
    }
    signals.reserve(bytes.back());
    for (const auto [ring, origin] : llvm::zip(group, origins)) {
      ring->loads().load(holders_, origin, ring->tile(holders_, signals.stage()).memory(),
                         signals.full());
    }
  }

  StepCode consume_from_loader(const Int& counter) {
    const Corners corners = fetched(counter);
    std::vector<SharedTile> tiles;
    for (const auto group : signal_groups()) {
      holders_.context.in_loader([&] {
        s_.if_(group.front()->signals().is_own_to_fill(holders_),
               [&] { request(group, std::span(corners).subspan(tiles.size())); });
      });
      group.front()->signals().await_full();
      for (const FeedRing* ring : group) {
        tiles.push_back(ring->tile(holders_, ring->signals().stage()));
      }
    }
    const std::size_t first = expansion_.position();
    call_consume(counter, tiles);
    return {expansion_, first};
  }

  /// Frees each stage as soon as the step has read it.
  void release_each(const StepCode& step) const {
    for (const auto group : signal_groups()) {
      const StageSignals& signals = group.front()->signals();
      const std::size_t end =
          group.size() == 1 ? step.end_of_use(group.front()->array()) : expansion_.position();
      insert_at(expansion_, end, [&] { signals.release(holders_, 0, s_.constant(true, boolean)); });
      signals.advance();
    }
  }

  void append_wait(Instruction wait) const {
    const ValueId id = expansion_.add_detached(std::move(wait));
    expansion_.current_block().push_back(id);
  }

  void release_previous(const Bool& exists) const {
    for (const auto group : signal_groups()) {
      group.front()->signals().release(holders_, 1, exists);
    }
  }

  /// Two warpgroups take turns to start their products, so that one's arithmetic overlaps the
  /// other's products. Each waits at its own named barrier, where the other arrives.
  void pass_turn() const { named_arrive(s_, turn_barrier(1), 2 * warpgroup_units); }
  void await_turn() const { named_barrier(s_, turn_barrier(0), 2 * warpgroup_units); }
  [[nodiscard]] Int warpgroup() const { return holders_.digit({2, warpgroup_units}); }
  [[nodiscard]] Int turn_barrier(int of_other) const {
    const int first = holders_.context.barrier_numbers({0, warpgroup_units, 0}, 2, holders_.at);
    return (warpgroup() ^ of_other) + first;
  }

  void loop_with_loader(const Range& steps) {
    const Int start(steps.bounds()[0]);
    holders_.context.await_launch_in_loader();
    const std::size_t before_loop = expansion_.position();
    std::optional<Instruction> last_wait;
    bool takes_turns = false;
    for (const Int i : steps.unroll(1)) {
      StepCode step = consume_from_loader(i);
      if (step.has_only_products() &&
          std::ranges::all_of(rings_, [](const FeedRing* ring) { return ring->stages() > 1; })) {
        // The products stay in flight while the next step starts its own.
        last_wait = step.take_waits();
        append_wait(*last_wait);
        release_previous(i != start);
        for (const auto group : signal_groups()) {
          group.front()->signals().advance();
        }
        continue;
      }
      const auto products = step.products_to_alternate();
      takes_turns = products && holders_.teams.size == 2 * warpgroup_units;
      if (takes_turns) {
        insert_at(expansion_, products->second, [&] { pass_turn(); });
        insert_at(expansion_, products->first, [&] { await_turn(); });
      }
      release_each(step);
    }
    if (last_wait) {
      last_wait->attributes[0] = 0;
      append_wait(*last_wait);
      release_previous(reaches(steps, start));
    }
    if (takes_turns) {
      insert_at(expansion_, before_loop, [&] { s_.if_(warpgroup() == 1, [&] { pass_turn(); }); });
      // One more turn each. Else the second could start the next loop and pass twice in a row.
      await_turn();
      s_.if_(warpgroup() == 0, [&] { pass_turn(); });
    }
  }

  Holders holders_;
  Scope& s_;
  Expansion& expansion_;
  PipelineState& pipeline_;
  const Fetch& fetch_;
  const Consume& consume_;
  /// What the last call of `fetch` appended, and the rings of its corners.
  IdRange fetching_;
  std::vector<FeedRing*> rings_;
};

} // namespace
} // namespace detail

Pipeline::Pipeline(const Scope& s, const PipelineOptions& options, const std::vector<Feed>& feeds) {
  const detail::Holders holders(s.builder(), feeds.empty() ? Location{} : feeds[0].fields()->at);
  if (feeds.empty()) {
    fail(ErrorKind::InvalidKernel, "a pipeline needs a feed");
  }
  state_ =
      std::make_shared<detail::PipelineState>(detail::PipelineState{s.builder(), holders.teams});
  for (const Feed& feed : feeds) {
    const int stages = std::min(options.stages, feed.fields()->stages.value_or(options.stages));
    if (stages < 1) {
      fail(ErrorKind::InvalidKernel, feed.fields()->at, "a feed needs 1 stage or more, not {}",
           stages);
    }
    state_->rings.emplace_back(holders, feed, std::min(stages, detail::most_pipeline_stages),
                               state_->rings.empty() ? nullptr : &state_->rings.back());
  }
}

void Pipeline::expand_loop(const Range& steps, const detail::Fetch& fetch,
                           const detail::Consume& consume, Location at) const {
  detail::StepExpander(*state_, fetch, consume, at).expand_loop(steps);
}

void Pipeline::expand_step(const Corners& corners, const detail::Consume& consume,
                           Location at) const {
  const detail::Fetch fetch = [&](const Int& /*counter*/) { return corners; };
  detail::StepExpander(*state_, fetch, consume, at).expand_step();
}

void Pipeline::expand_walk(const ir::Value& tensor, TileShape shape, const Visit& visit,
                           Location at) const {
  const detail::Holders holders(state_->builder, at);
  detail::PersistentWalk(holders, tensor, shape).expand(visit);
}

} // namespace kiln
