// The kernels of running sums.
#pragma once

#include "kernels/src/scan/scan_plan.hpp"

namespace kiln::detail::scan {

/// `y` has the shape of `x`.
void launch_scan(const Stream& stream, const ScanPlan& plan, const Tensor& x, const Tensor& y);

} // namespace kiln::detail::scan
