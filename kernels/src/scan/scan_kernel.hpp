// The kernels of running sums.
#pragma once

#include "kernels/src/rows/row.hpp"
#include "kernels/src/scan/scan_plan.hpp"

namespace kiln::detail::scan {

void launch_scan(const Stream& stream, const ScanPlan& plan, const rows::RowProblem& problem);

} // namespace kiln::detail::scan
