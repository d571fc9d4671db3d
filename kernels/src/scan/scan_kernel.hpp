// The kernels of running sums.
#pragma once

#include "kernels/src/rows/row.hpp"
#include "kernels/src/scan/scan_plan.hpp"

namespace kiln::detail::scan {

/// `y` has the shape of `x`.
void launch_scan(const Stream& stream, const ScanPlan& plan, const Tensor& x, const Tensor& y,
                 const rows::FusedRows* fused = nullptr);

} // namespace kiln::detail::scan
