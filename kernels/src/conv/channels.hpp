// The CPU's routine for small groups, depthwise filters above all. A cube is one gang, whose units
// stand along the channels.
#pragma once

#include "kernels/src/conv/patches.hpp"
#include "kernels/src/conv/problem.hpp"

namespace kiln::detail::conv {

/// Its patches are one pixel high. `group_channels` is that of both the input and the result.
void channels_kernel(Scope& s, In<Number> x, In<Number> weights, const matmul::Epilogue& epilogue,
                     const Patches& patches, const PatchShape& shape, int group_channels,
                     const Window& window);

/// The reason why it cannot serve a problem, or nothing.
std::string_view obstacle_to_channels(const Target& target, const Problem& problem);

/// The problem is padded to three spatial axes.
PatchShape plan_channels(const Target& target, const Problem& problem);

/// The units of its cube.
int channel_units(const Target& target, StorageType dtype);

} // namespace kiln::detail::conv
