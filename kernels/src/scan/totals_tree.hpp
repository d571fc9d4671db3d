// Gives each tile of a row the sum of the tiles before it, within one kernel.
//
// The tiles' totals are the leaves of a tree, and each node above is the sum of its children, which
// its last tile posts. What precedes a tile is, on each level, the elder siblings of its ancestor.
// So which numbers are added, and in which order, follows from the tile's position and never from
// timing. A tile waits only for earlier tiles, which have started, and in no chain longer than the
// tree is tall.
//
// A node is posted as words that each hold 32 of its bits and the number of tiles that have yet to
// read it. The last reader clears the word. All that concerns a word goes through that word, so it
// needs no fence, and the memory is zeros again when the kernel ends. A sum that has overflowed is
// posted as its shrunk twin, with a flag in the word, so twins cost no traffic.
#pragma once

#include <kiln/frontend/team.hpp>

namespace kiln::detail::scan {

/// Of two totals, each of which is a sum and perhaps its shrunk twin.
Fields add_fields(const Fields& a, const Fields& b);

/// For all the units of a team. A node has a child for each member in a plane, and the planes
/// wait on different levels at once.
class TotalsTree {
public:
  /// The u64 zeros that each row needs, if one total takes `bytes`.
  static std::int64_t words_for(std::int64_t tiles, int fan_out, std::int64_t bytes);

  /// `nothing` is the sum of no tiles, with a total's dtype and lanes. Each total is a sum, and if
  /// `nothing` has a second field, its shrunk twin.
  TotalsTree(const Scope& s, const Out<Int>& words, const Team& team, const Int& group,
             const Int& tile, const Int& tiles, const Fields& nothing);

  /// Posts this tile's total, and waits for this plane's part of the sum of the earlier ones.
  [[nodiscard]] Fields exchange(const Fields& total) const;
  /// Tells the nodes that `exchange` read that they have one reader less.
  void sign_off() const;

private:
  struct Level {
    /// A node here stands for 2^height tiles.
    Int height;
    /// This tile's ancestor, and the eldest of its siblings, among the level's nodes.
    Int node;
    Int eldest;
    /// Where the level's nodes start among those of all the rows.
    Int start;
    /// Whether this plane reads the level.
    Bool is_mine;
  };

  template <class Visit> void for_each_level(const Visit& visit) const;
  [[nodiscard]] Bool ends_node(const Int& height) const;
  [[nodiscard]] Int first_word(const Level& level, const Int& node) const;
  void post(const Level& level, const Fields& total) const;
  [[nodiscard]] Fields await(const Int& first) const;

  const Scope& s_;
  Out<Int> words_;
  const Team& team_;
  Team plane_;
  Int group_;
  Int tile_;
  Int tiles_;
  Fields nothing_;
  int words_per_node_;
};

} // namespace kiln::detail::scan
