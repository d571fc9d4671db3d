// The choice of device, and the notes of --verbose.
#include "device.hpp"

#include "fail.hpp"
#include "operands.hpp"
#include "output.hpp"
#include "tuning.hpp"

#include <array>
#include <cstdlib>

namespace kiln::cli {
namespace {

/// Asking for a kernel's statistics would compile it, which needs NVRTC.
std::string provenance(const Arguments& arguments, const Device& device,
                       const CompiledKernel& kernel) {
  if (is_simulator(device)) {
    return "interpreted";
  }
  if (is_dry(device) && arguments.stage <= Stage::Llvm) {
    return "expanded";
  }
  const KernelStats stats = kernel.stats();
  return fmt::format("{}, key {}", origin_name(stats.origin), stats.key);
}

bool has_simulator_options(const Arguments& arguments) {
  return arguments.device_options.simulator != SimulatorOptions{};
}

} // namespace

bool is_dry(const Device& device) { return device.name().starts_with("dry"); }

bool is_simulator(const Device& device) { return device.name().starts_with("sim"); }

Device open_running_device(const Arguments& arguments) {
  const bool needs_simulator = has_simulator_options(arguments);
  if (needs_simulator && !arguments.device.empty() && !arguments.device.starts_with("sim")) {
    throw UsageError("--seed and --count-accesses are for the simulator; drop them, or --device");
  }
  Device device =
      Device::open(needs_simulator && arguments.device.empty() ? "sim" : arguments.device,
                   arguments.device_options);
  if (is_dry(device)) {
    fail("{} runs nothing; use --device cuda, cpu or sim, or see its kernels with kiln dump",
         device.name());
  }
  note_tuning_progress(device);
  return device;
}

Target target_of_device(const Arguments& arguments) {
  // KILN_BUNDLES may name the very file that is being built.
  return Device::open(arguments.device, {.bundles = std::vector<std::string>{}}).target();
}

Device open_dry_twin(const Arguments& arguments) {
  DeviceOptions options = arguments.device_options;
  options.target = target_of_device(arguments);
  return Device::open("dry", options);
}

void expand_call(const Arguments& arguments, const Device& device, const Call& call) {
  if (!call.compile_alone(device)) {
    const Stream stream = device.stream();
    const std::vector<Tensor> operands = upload(stream, call.load(stream));
    note_plan(arguments, device, call, operands);
    static_cast<void>(call.run(stream, operands));
  }
}

bool uses_default_device(const Arguments& arguments) {
  const char* variable = std::getenv("KILN_DEVICE");
  return arguments.device.empty() && !has_simulator_options(arguments) &&
         (variable == nullptr || *variable == '\0');
}

std::string_view origin_name(Origin origin) {
  constexpr std::array names{"compiled", "disk", "bundle"};
  return names.at(static_cast<std::size_t>(origin));
}

void note_plan(const Arguments& arguments, const Device& device, const Call& call,
               std::span<const Tensor> operands) {
  if (arguments.verbose) {
    note(fmt::format("device: {} ({})", device.name(), device.description()));
    note("plan: " + call.plan(device, operands));
  }
}

void note_accesses(const Arguments& arguments, const Device& device) {
  if (!arguments.device_options.simulator.count_accesses) {
    return;
  }
  for (const AccessCounts& line : take_access_counts(device)) {
    if (line.global_accesses > 0) {
      note(fmt::format("{}: {} of {} global accesses are uncoalesced", to_string(line.location),
                       line.uncoalesced_accesses, line.global_accesses));
    }
    if (line.shared_accesses > 0) {
      note(fmt::format("{}: {} shared accesses have {} bank conflicts", to_string(line.location),
                       line.shared_accesses, line.bank_conflicts));
    }
  }
}

void note_kernels(const Arguments& arguments, const Device& device) {
  if (arguments.verbose) {
    for (const CompiledKernel& kernel : device.kernels()) {
      note(fmt::format("kernel: {} ({})", kernel.name(), provenance(arguments, device, kernel)));
    }
  }
}

} // namespace kiln::cli
