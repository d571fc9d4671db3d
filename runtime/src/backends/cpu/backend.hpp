// The cpu device: native code, with the cubes shared among the host's cores.
#pragma once

#include "runtime/src/compile/toolchain.hpp"
#include "runtime/src/device/backend.hpp"

#include <kiln/runtime/device.hpp>

namespace kiln::detail::cpu {

/// Makes LLVM IR and object files, through the cpu module.
const Toolchain& toolchain();

/// Takes `threads` and `allocator`. It loads the cpu module.
std::shared_ptr<Backend> open(const DeviceOptions& options);

} // namespace kiln::detail::cpu
