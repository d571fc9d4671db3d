// A vector clock whose copies share their structure.
#pragma once

#include "runtime/src/backends/sim/units.hpp"

#include <llvm/ADT/IntrusiveRefCntPtr.h>

namespace kiln::detail::sim {

/// A map from keys to times. A lock hands one from each unit of a grid to the next, so a copy
/// costs nothing, and a join costs only as much as the two clocks differ.
class Clock {
public:
  using Key = std::uint64_t;

  /// 0 for a key that it lacks.
  [[nodiscard]] Time at(Key key) const;
  /// Keeps the later of this time and the key's own.
  void advance(Key key, Time time);
  /// Keeps the later time of each key.
  void join(const Clock& other) { root_ = merge(root_, other.root_); }

  [[nodiscard]] bool empty() const { return root_ == nullptr; }

private:
  struct Node;
  using Tree = llvm::IntrusiveRefCntPtr<const Node>;

  /// A node of a Patricia trie, which never changes once it is made.
  struct Node : llvm::RefCountedBase<Node> {
    /// A leaf's key, or the bits above `bit` that all the keys under a branch share.
    Key prefix = 0;
    /// The bit that is clear in `low` and set in `high`. A leaf has none.
    Key bit = 0;
    Time time = 0;
    Tree low;
    Tree high;
  };

  static Tree branch(Key bit, Tree low, Tree high);
  static Tree merge(const Tree& a, const Tree& b);

  Tree root_;
};

} // namespace kiln::detail::sim
