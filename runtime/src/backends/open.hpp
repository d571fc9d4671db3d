// The one place that knows every back end and toolchain.
#pragma once

#include "runtime/src/device/state.hpp"

namespace kiln::detail {

/// A device on this back end, with the toolchain of its target. So `sim` and `dry` can show the
/// code of the hardware that they stand for.
std::shared_ptr<DeviceState> open_state(std::shared_ptr<Backend> backend,
                                        const DeviceOptions& options);

} // namespace kiln::detail
