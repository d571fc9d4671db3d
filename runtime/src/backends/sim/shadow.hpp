// Remembers who last touched each cell of some memory, to find the accesses that race.
#pragma once

#include "runtime/src/backends/sim/ordering.hpp"
#include "runtime/src/backends/sim/touch.hpp"

#include <memory>

namespace kiln::detail::sim {

/// One unit's or agent's access, as the shadow keeps it.
struct Trace {
  UnitId unit = 0;
  Time time = 0;
  ValueId instruction{};
};

/// An access to be checked.
struct Probe {
  Trace trace;
  /// The one that issues it.
  UnitId unit;
  Touch touch;
  const std::byte* address;
  /// Whether the result of an atomic on its array steers it.
  bool is_observer = false;
  /// Whether it is a plain store of the bits that are there already.
  bool repeats = false;
};

/// For each cell and each kind of touch, it keeps the latest access, and of the earlier ones that
/// do not precede that, the one from farthest away. A barrier that covers those two covers all.
class Shadow {
public:
  Shadow(const Function& function, Touches touches) : function_(function), touches_(touches) {}

  /// Forgets the accesses up to this time, since the memory is now another cube's.
  void forget(Time time) { forgotten_ = time; }

  /// Gives an earlier access of the cell that races with this one. Otherwise remembers this one.
  const Trace* visit(std::size_t cell, const Probe& probe, const Ordering& ordering);

  /// The latest write of the cell, unless it was TMA's.
  [[nodiscard]] const Trace* find_plain_write(std::size_t cell) const;

private:
  /// A trace for each cell, in pages that are made when first written.
  class Traces {
  public:
    [[nodiscard]] Trace* find(std::size_t cell) const;
    Trace& at(std::size_t cell);

  private:
    static constexpr std::size_t page_cells = 512;
    std::vector<std::unique_ptr<std::array<Trace, page_cells>>> pages_;
  };

  struct History {
    Traces latest;
    Traces farthest;
  };

  [[nodiscard]] bool is_concurrent(const Trace* earlier, Touch touch, const Probe& probe,
                                   const Ordering& ordering) const;
  /// Whether an earlier atomic gets on with an access, though it may not happen before it.
  [[nodiscard]] bool is_coherent(const Trace& atomic, const Probe& probe,
                                 const Ordering& ordering) const;
  [[nodiscard]] const Trace* find_race(std::size_t cell, Touch touch, const Probe& probe,
                                       const Ordering& ordering) const;
  void remember(std::size_t cell, const Probe& probe, const Ordering& ordering);

  const Function& function_;
  Touches touches_;
  Time forgotten_ = 0;
  /// By Touch.
  std::array<History, 4> histories_;
};

} // namespace kiln::detail::sim
