// Tuning reports in the disk cache.
#pragma once

#include "runtime/src/compile/disk_cache.hpp"

#include <kiln/runtime/autotuner.hpp>

namespace kiln::detail {

/// `name` is a hash of all that the report depends on, its candidates included.
void store_report(const DiskCache& cache, const std::string& name, const TuningReport& report);

/// Completes a report that has only its operation, its key and its trials' candidates. Gives
/// nothing if there is no such entry, or it has any fault.
std::optional<TuningReport> load_report(const DiskCache& cache, const std::string& name,
                                        TuningReport blank);

} // namespace kiln::detail
