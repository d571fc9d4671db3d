// The device that runs nothing. Its launches leave their kernels in `Device::kernels`.
#pragma once

#include "runtime/src/device/backend.hpp"

namespace kiln::detail::dry {

std::shared_ptr<Backend> open(const Target& target);

} // namespace kiln::detail::dry
