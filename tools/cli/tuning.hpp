// What the command shows of the autotuner.
#pragma once

#include "json.hpp"

#include <kiln/runtime/autotuner.hpp>

namespace kiln::cli {

/// From now on, notes each stage of tuning on the device.
void note_tuning_progress(const Device& device);

/// Whether this process has held a contest on the device.
bool has_tuned(const Device& device);

/// A line for each candidate, with the fastest first.
std::string to_text(const TuningReport& report);

/// One object, with the candidates in their own order.
void write_report(Json& json, const TuningReport& report);

} // namespace kiln::cli
