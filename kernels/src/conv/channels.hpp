// The CPU's routine for small groups, depthwise filters above all. A cube is one gang, whose units
// stand along the channels.
#pragma once

#include "kernels/src/conv/patches.hpp"

namespace kiln::detail::conv {

/// Its patches are one pixel high.
PatchKernel<GroupTiling> channels_kernel;

/// The reason why it cannot serve a problem, or nothing.
std::string_view obstacle_to_channels(const Target& target, const Problem& problem);

/// The problem is padded to three spatial axes.
GroupTiling plan_channels(const Target& target, const Problem& problem);

/// The units of its cube.
int channel_units(const Target& target, StorageType dtype);

} // namespace kiln::detail::conv
