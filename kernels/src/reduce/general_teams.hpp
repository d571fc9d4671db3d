// The teams of a reduction's general plan. Only the number of cubes follows from the sizes.
#pragma once

#include "kernels/src/common/library.hpp"
#include "kernels/src/reduce/kernel.hpp"

namespace kiln::detail {

struct GeneralTeamOptions {
  /// The most steps that a unit loads at once.
  int most_batch;
  /// Whether neighbours in memory belong to different outputs, whatever the hooks make of them.
  bool is_across;
  Forms forms;
};

void launch_general_teams(const Stream& stream, const ReduceCall& call,
                          const GeneralTeamOptions& options);

} // namespace kiln::detail
