// NVRTC, which is loaded when the first kernel misses the bundles and the disk cache.
#pragma once

#include "runtime/src/compile/toolchain.hpp"

namespace kiln::detail::nvrtc {

/// Makes a cubin for the target, or PTX for the nearest older architecture that NVRTC knows.
const Toolchain& toolchain();

/// Tells one build of NVRTC from another. Throws if there is none.
const std::string& identity();

} // namespace kiln::detail::nvrtc
