// The cpu device: native code, with the cubes shared among the host's cores.
#pragma once

#include "runtime/src/device/backend.hpp"

#include <kiln/runtime/device.hpp>

namespace kiln::detail::cpu {

/// Takes `threads` and `allocator`. It loads the cpu module.
std::shared_ptr<Backend> open(const DeviceOptions& options);

} // namespace kiln::detail::cpu
