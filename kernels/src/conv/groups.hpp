// The routines for small groups with as many outputs as inputs, depthwise filters among them.
#pragma once

#include "kernels/src/conv/patches.hpp"

namespace kiln::detail::conv {

struct GroupTiling {
  PatchShape patch{};
  int group_channels = 1;
};

/// The lanes of the input's vectors, and the output channels of a plane.
inline constexpr int group_lanes = 8;

/// Groups of 8 or 16 channels, each multiplied by itself on the tensor cores.
PatchKernel<GroupTiling> groups_kernel;

/// The reason why it cannot serve a padded problem, or nothing.
std::string_view obstacle_to_groups(const Target& target, const Problem& problem);

/// The problem is padded to three spatial axes.
GroupTiling plan_groups(const Problem& problem);

/// The CPU's. A cube is one gang, whose units stand along the channels, and a patch is one pixel
/// high.
PatchKernel<GroupTiling> channels_kernel;

/// The reason why it cannot serve a problem, or nothing.
std::string_view obstacle_to_channels(const Target& target, const Problem& problem);

/// The problem is padded to three spatial axes.
GroupTiling plan_channels(const Target& target, const Problem& problem);

/// The units of its cube.
int channel_units(const Target& target, StorageType dtype);

} // namespace kiln::detail::conv
