// Each group of rows has one tree, stored a level at a time from the leaves up.
#include "kernels/src/scan/totals_tree.hpp"

#include "kernels/src/common/statistics.hpp"

namespace kiln::detail::scan {
namespace {

/// A word has a piece of a node, then the flag of a twin, and then the count of readers.
constexpr int twin_bit = 32;
constexpr int readers_bit = 33;
constexpr std::uint64_t one_reader = std::uint64_t{1} << readers_bit;

int pieces_in(std::size_t bytes) { return static_cast<int>(bytes / size_of(u32)); }

/// The levels shrink by `fan_out`, so together they have at most this many nodes.
template <class Count> Count nodes_for(const Count& tiles, int fan_out) {
  return tiles + (tiles / (fan_out - 1));
}

/// The words of a total, without their readers.
Int packed(const Fields& total) {
  const Number sum(total[0]);
  if (total.size() == 1) {
    return cast(reinterpret(sum, u32), u64);
  }
  const Bool is_twin = !is_finite(sum.as<Float>());
  const Int flags = sum.dtype() == f64 ? reinterpret(cast(is_twin, u64), u32) : cast(is_twin, u32);
  const Number posted = select(is_twin, Number(total[1]), sum);
  return cast(reinterpret(posted, u32), u64) | cast(flags, u64) << twin_bit;
}

Fields unpacked(const Int& words, const Fields& like) {
  const Number posted = reinterpret(cast(words, u32), Number(like[0]).dtype());
  if (like.size() == 1) {
    return {posted.value()};
  }
  const Int flags = cast(words >> twin_bit, u32) & 1;
  const Bool is_twin = (posted.dtype() == f64 ? reinterpret(flags, u64) : flags) != 0;
  return {select(is_twin, std::numeric_limits<double>::infinity(), posted).value(),
          select(is_twin, posted, posted * shrinkage).value()};
}

} // namespace

Fields add_fields(const Fields& a, const Fields& b) {
  Fields sums;
  for (std::size_t i = 0; i < a.size(); ++i) {
    sums.push_back((Number(a[i]) + Number(b[i])).value());
  }
  return sums;
}

std::int64_t TotalsTree::words_for(std::int64_t tiles, int fan_out, std::int64_t bytes) {
  return nodes_for(tiles, fan_out) * pieces_in(static_cast<std::size_t>(bytes));
}

TotalsTree::TotalsTree(const Scope& s, const Out<Int>& words, const Team& team, const Int& group,
                       const Int& tile, const Int& tiles, const Fields& nothing)
    : s_(s), words_(words), team_(team), plane_(team.in_plane()), group_(group), tile_(tile),
      tiles_(tiles), nothing_(nothing),
      words_per_node_(
          pieces_in(Number(nothing[0]).vector_size() * size_of(Number(nothing[0]).dtype()))) {}

template <class Visit> void TotalsTree::for_each_level(const Visit& visit) const {
  const int bits = std::countr_zero(static_cast<unsigned>(plane_.size()));
  Var start = group_ * nodes_for(tiles_, plane_.size());
  Var level = s_.constant(0, index_type);
  s_.while_([&] { return (tiles_ - 1) >> (level * bits) > 0; },
            [&] {
              const Int height = level * bits;
              const Int node = tile_ >> height;
              // The first plane posts, so it reads whatever goes into a node that this tile ends.
              const Int reader = select(ends_node(height + bits), 0, modulo(level, team_.planes()));
              visit(Level{.height = height,
                          .node = node,
                          .eldest = node - modulo(node, plane_.size()),
                          .start = start,
                          .is_mine = team_.plane() == reader});
              start += tiles_ >> height;
              level += 1;
            });
}

Fields TotalsTree::exchange(const Fields& total) const {
  StructVar before(nothing_);
  for_each_level([&](const Level& level) {
    // Posting comes before waiting, or the siblings would wait for each other in one long chain.
    post(level, add_fields(before.get(), total));
    s_.if_(level.is_mine, [&] {
      const Int sibling = level.eldest + plane_.member();
      StructVar elder(nothing_);
      s_.if_(sibling < level.node, [&] { elder.set(await(first_word(level, sibling))); });
      Fields elders;
      for (const ir::Value& field : elder.get()) {
        elders.push_back(plane_.sum(Number(field)).value());
      }
      before.set(add_fields(before.get(), elders));
    });
  });
  return before.get();
}

void TotalsTree::sign_off() const {
  for_each_level([&](const Level& level) {
    const Int sibling = level.eldest + plane_.member();
    s_.if_(level.is_mine & (sibling < level.node), [&] {
      const Int first = first_word(level, sibling);
      std::vector<Int> seen;
      seen.reserve(static_cast<std::size_t>(words_per_node_));
      for (int k = 0; k < words_per_node_; ++k) {
        seen.push_back(atomic_subtract(words_[first + k], one_reader));
      }
      for (int k = 0; k < words_per_node_; ++k) {
        s_.if_(seen[k] >> readers_bit == 1, [&] { atomic_store(words_[first + k], 0); });
      }
    });
  });
}

/// Whether this is the last tile under its ancestor of that height.
Bool TotalsTree::ends_node(const Int& height) const {
  return (tile_ + 1) >> height > tile_ >> height;
}

Int TotalsTree::first_word(const Level& level, const Int& node) const {
  return ((level.start + node) * team_.per_cube() + team_.pos()) * words_per_node_;
}

/// The node's readers are the tiles of its younger siblings.
void TotalsTree::post(const Level& level, const Fields& total) const {
  const Int readers = min((level.eldest + plane_.size()) << level.height, tiles_) - (tile_ + 1);
  s_.if_(ends_node(level.height) & (readers > 0) & (team_.member() == 0), [&] {
    const Int pieces = packed(total) | cast(readers, u64) << readers_bit;
    for (int k = 0; k < words_per_node_; ++k) {
      atomic_store(words_[first_word(level, level.node) + k], lane(pieces, k));
    }
  });
}

Fields TotalsTree::await(const Int& first) const {
  Var pieces = s_.constant(0, u64, words_per_node_);
  s_.while_([&] { return lane_any(pieces == 0); },
            [&] {
              std::vector<Int> words;
              words.reserve(static_cast<std::size_t>(words_per_node_));
              for (int k = 0; k < words_per_node_; ++k) {
                words.push_back(atomic_load(words_[first + k]));
              }
              pieces = join(words);
            });
  return unpacked(pieces, nothing_);
}

} // namespace kiln::detail::scan
