// The groups routine: groups of 8 or 16 channels, each multiplied by itself on the tensor cores.
#pragma once

#include "kernels/src/conv/patches.hpp"

namespace kiln::detail::conv {

/// The lanes of the input's vectors, and the output channels of a plane.
inline constexpr int group_lanes = 8;

PatchKernel<GroupTiling> groups_kernel;

/// The reason why it cannot serve a padded problem, or nothing.
std::string_view obstacle_to_groups(const Target& target, const Problem& problem);

/// The problem is padded to three spatial axes.
GroupTiling plan_groups(const Problem& problem);

} // namespace kiln::detail::conv
