// Counts what a GPU's memory system would make of each line's accesses.
#pragma once

#include "runtime/src/backends/sim/locate.hpp"

#include <kiln/runtime/simulator.hpp>

namespace kiln::detail::sim {

class Traffic {
public:
  /// Adds one instruction's access by the active units of a plane, to its operand `array`.
  void count(const Code& code, ValueId access, const Targets& targets, Mask active,
             std::size_t array = 0);

  /// As `take_access_counts`.
  std::vector<AccessCounts> take();

private:
  /// By kernel, file and line.
  std::map<std::tuple<std::string, std::string_view, int>, AccessCounts> lines_;
};

} // namespace kiln::detail::sim
