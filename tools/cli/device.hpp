// Opens the device for a subcommand, and notes what happens on it.
#pragma once

#include "call.hpp"

#include <kiln/runtime/device.hpp>

#include <span>
#include <string_view>

namespace kiln::cli {

bool is_dry(const Device& device);
bool is_simulator(const Device& device);

/// The device that was named, else the simulator if it was given options, else the default.
/// Throws if it is one that runs nothing.
Device open_running_device(const Arguments& arguments);

/// Of the device that `--device` names.
Target target_of_device(const Arguments& arguments);

/// A dry device with that target.
Device open_dry_twin(const Arguments& arguments);

/// Has a dry device see a call's kernels.
void expand_call(const Arguments& arguments, const Device& device, const Call& call);

/// Whether neither an option nor `KILN_DEVICE` chooses one.
bool uses_default_device(const Arguments& arguments);

/// "compiled", "disk" or "bundle".
std::string_view origin_name(Origin origin);

/// With `--verbose`, notes the device and the operation's plan.
void note_plan(const Arguments& arguments, const Device& device, const Call& call,
               std::span<const Tensor> operands);

/// With `--count-accesses`, notes how each line used memory.
void note_accesses(const Arguments& arguments, const Device& device);

/// With `--verbose`, notes each kernel that the device has seen, and where its binary came from.
void note_kernels(const Arguments& arguments, const Device& device);

} // namespace kiln::cli
