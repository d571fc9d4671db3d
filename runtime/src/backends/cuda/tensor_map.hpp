// Encodes what a kernel's `tensor_map` or `im2col_map` stands for.
#pragma once

#include "ir/src/function/signature.hpp"
#include "runtime/src/backends/cuda/gpu.hpp"
#include "runtime/src/device/backend.hpp"

namespace kiln::detail::cuda {

/// The tensor allows a map, and the GPU's context is current.
CUtensorMap encode_map(Gpu& gpu, const MapSlot& slot, const PlacedTensor& tensor);

} // namespace kiln::detail::cuda
