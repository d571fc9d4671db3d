// Compares two results on the device, since they may be too large to download.
#pragma once

#include <kiln/runtime/ir_kernel.hpp>

#include <optional>

namespace kiln::detail {

/// The kernel that `agree` launches, for a caller that compiles it early.
const IrKernel& comparison_kernel(StorageType dtype);

/// Whether two contiguous tensors of one dtype and size hold the same result, and waits to tell.
/// Integers must be equal. NaN matches NaN. `tolerance` is as in `AutotunerOptions`.
bool agree(const Stream& stream, const Tensor& actual, const Tensor& expected,
           std::optional<double> tolerance);

} // namespace kiln::detail
