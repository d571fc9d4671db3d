// Shares the blocks of queries among the cubes.
#include "kernels/src/attention/schedule.hpp"

namespace kiln::detail::attention {
namespace {

/// One slot of one of all the sequences' heads. A head past the last is no work.
struct Item {
  Int head;
  Int slot;
};

/// Among a few heads, the last slots come first, since they see the most keys. Every other round
/// goes backwards over the cubes, which evens out their work.
Item sorted_item(Scope& s, const Schedule& schedule, const Int& all_heads, const Int& round) {
  const Int place = select((round & 1) == 0, s.cube_pos(), s.cube_count() - 1 - s.cube_pos());
  const Int number = (round * s.cube_count()) + place;
  const Int most = max(schedule.heads_together, 1);
  const Int first_head = number / (most * schedule.slots) * most;
  const Int together = clamp(all_heads - first_head, 1, most);
  const Int rank = number - (first_head * schedule.slots);
  return {select(number < all_heads * schedule.slots, first_head + (rank % together), all_heads),
          schedule.slots - 1 - (rank / together)};
}

/// In two rounds, a cube takes a slot from each end of one head, or the middle slots of two. Under
/// a causal mask, all such pairs are the same work. Each two heads have as many pairs as one has
/// slots.
Item paired_item(Scope& s, const Schedule& schedule, const Int& round) {
  const Int pair = ((round >> 1) * s.cube_count()) + s.cube_pos();
  const Int own = pair % schedule.slots;
  const Int mirrored = schedule.slots - 1 - own;
  const Bool is_second = (round & 1) == 1;
  const Bool is_odd_head = (own > mirrored) | ((own == mirrored) & is_second);
  return {(pair / schedule.slots * 2) + cast(is_odd_head, index_type),
          select(is_second, min(own, mirrored), max(own, mirrored))};
}

KeyRange aligned(const KeyRange& range, const Int& end, int alignment) {
  return {range.low,
          alignment == 1 ? range.high : end - ((end - range.high) / alignment * alignment)};
}

} // namespace

void Schedule::for_each_slot(
    Scope& s, const std::function<void(const Int&, const Int&, const Int&)>& body) const {
  const Int all_heads = batch * heads;
  for (const Int round : s.range(rounds).unroll(1)) {
    Var head = all_heads;
    Var slot = all_heads;
    const auto take = [&](const Item& item) {
      head = item.head;
      slot = item.slot;
    };
    s.if_(heads_together == 0, [&] { take(paired_item(s, *this, round)); }).else_([&] {
      take(sorted_item(s, *this, all_heads, round));
    });
    s.if_(head < all_heads, [&] { body(head / heads, head % heads, slot); });
  }
}

void for_each_launch(
    const Stream& stream, const Plan& plan, const Problem& problem, std::int64_t heads,
    const std::function<void(Grid, const Parameter<Schedule>::Argument&)>& launch) {
  const std::int64_t all_heads = problem.batch() * heads;
  const std::int64_t count = all_heads > 0 ? slot_count(problem, plan.tiling.rows) : 0;
  for (std::int64_t first = 0; first < count;) {
    const std::optional<Tensor> lists =
        problem.has_own_mask() ? std::optional(list_blocks(stream, problem, plan.tiling, first))
                               : std::nullopt;
    const std::int64_t slots = lists ? lists->shape(2) : count;
    const std::int64_t each = plan.heads_together == 0 ? 2 : 1;
    const std::int64_t shares = ceil_div(all_heads * slots, each);
    const std::int64_t cubes = std::min(shares, plan.cubes);
    launch(Grid(cubes), {as_index(problem.batch()), as_index(heads), as_index(first),
                         as_index(slots), as_index(each * ceil_div(shares, cubes)),
                         as_index(std::min(plan.heads_together, all_heads)), lists});
    first += slots;
  }
}

KeySteps::KeySteps(const Visibility& visibility, const Schedule& schedule, const QueryRows& rows,
                   std::array<Int, 3> place, int keys, int alignment)
    : visibility_(visibility), lists_(schedule.lists), rows_(rows), place_(std::move(place)),
      keys_(keys), range_(aligned(visibility.range_of(rows), rows.sequence.keys, alignment)) {}

Int KeySteps::count() const {
  return lists_ ? list_entry(range_.low * 0)
                : max((range_.high - range_.low + (keys_ - 1)) / keys_, 1);
}

Int KeySteps::first_key(const Int& step) const {
  return lists_ ? rows_.sequence.keys - (((list_entry(step + 1) >> 1) + 1) * keys_)
                : range_.high - ((step + 1) * keys_);
}

Bool KeySteps::is_cut(const Int& step) const {
  return lists_ ? (list_entry(step + 1) & 1) != 0 : visibility_.cuts(rows_, first_key(step), keys_);
}

Int KeySteps::list_entry(const Int& position) const {
  const auto& [batch, head, slot] = place_;
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): each caller has checked it.
  return cast(Int(View(*lists_)[{batch, head, slot, position}]), index_type);
}

} // namespace kiln::detail::attention
