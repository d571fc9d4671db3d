// The menu of the operations on rows. A heuristic plans for a size class, and not for a size. The
// menu's last rows serve any layout: a few views of the tensors, each with a few fixed teams.
#pragma once

#include "kernels/src/rows/tiling.hpp"

namespace kiln::detail::rows {

/// What a strategy leaves a planner to work with.
struct MenuRow {
  /// The tensors, as the kernel will see them.
  RowLayout actual;
  /// The sizes that the kernel is chosen for.
  RowLayout sized;
  /// Only a general row has the rest.
  ForcedTiling forced{};
  /// Whether several cubes share a row.
  std::optional<bool> is_split{};
  /// The residency that leaves 40 registers to each unit, if the vectors have four lanes.
  int lean_residency = 0;
};

MenuRow menu_row(const RowProblem& problem, const Target& target, std::string_view strategy);

/// The problem once for each general row that its operation has. Its tensors must be dense, with
/// one axis of whole vectors.
std::vector<RowProblem> with_each_general_row(const RowProblem& problem);

} // namespace kiln::detail::rows
