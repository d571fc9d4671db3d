// The releases of Kiln that a bundle's kernels come from.
#pragma once

#include <string_view>

namespace kiln::detail {

/// The one release that wrote none in its bundles.
inline constexpr std::string_view unrecorded_release = "0.1.0";

std::string_view this_release();

} // namespace kiln::detail
