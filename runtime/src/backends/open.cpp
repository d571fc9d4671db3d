// Turns a device's name into a back end.
#include "runtime/src/backends/open.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/backends/cpu/backend.hpp"
#include "runtime/src/backends/cuda/backend.hpp"
#include "runtime/src/backends/cuda/nvrtc.hpp"
#include "runtime/src/backends/dry/backend.hpp"
#include "runtime/src/backends/sim/backend.hpp"
#include "runtime/src/compile/compiler.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/support/environment.hpp"

#include <kiln/ir/quote.hpp>
#include <kiln/runtime/device.hpp>

#include <llvm/ADT/StringRef.h>

#include <map>

namespace kiln {
namespace {

using detail::Backend;
using detail::DeviceState;

constexpr std::string_view default_architecture = "sm_90a";

Target target_for(std::string_view architecture, const DeviceOptions& options) {
  if (!options.target) {
    return Target::named(architecture.empty() ? default_architecture : architecture);
  }
  const Target& given = *options.target;
  Target::named(given.name()); // Refuses an architecture that is too old.
  if (!architecture.empty() && architecture != given.name()) {
    fail(ErrorKind::InvalidArgument, "the device's name says {} and its target says {}; drop one",
         quote(architecture), given.name());
  }
  const bool has_vectors =
      (given.vector_bytes == 16 || given.vector_bytes == 32 || given.vector_bytes == 64) &&
      (given.vector_registers > 0) == given.is_cpu();
  if (given.multiprocessors < 1 || !has_vectors || given.plane_size != Target{}.plane_size ||
      given.max_units_per_multiprocessor < given.max_units_per_cube) {
    fail(ErrorKind::InvalidArgument,
         "no device has this target's limits; start from Target::named or a device's target");
  }
  return given;
}

std::shared_ptr<Backend> open_backend(std::string_view name, const DeviceOptions& options) {
  const auto [kind, rest] = llvm::StringRef(name).split(':');
  if (kind == "sim") {
    return detail::sim::open(target_for(rest, options), options.simulator, options.allocator);
  }
  if (kind == "dry") {
    return detail::dry::open(target_for(rest, options));
  }
  int ordinal = 0;
  if (name != "cpu" && (kind != "cuda" || (!rest.empty() && rest.getAsInteger(10, ordinal)))) {
    fail(ErrorKind::InvalidArgument,
         "there is no device {}; name cuda, cuda:N, cpu, sim, sim:ARCH, dry or dry:ARCH",
         quote(name));
  }
  if (options.target) {
    fail(ErrorKind::InvalidArgument, "{} has its own target; only sim and dry take one",
         name == "cpu" ? "the cpu" : "a GPU");
  }
  if (name == "cpu") {
    return detail::cpu::open(options);
  }
  if (rest.empty() && detail::cuda::device_count() > 1) {
    ordinal = detail::cuda::first_usable().value_or(0);
  }
  return detail::cuda::open(ordinal, options.allocator);
}

std::string default_name() {
  std::string name = detail::environment("KILN_DEVICE");
  if (!name.empty()) {
    return name;
  }
  if (detail::cuda::first_usable()) {
    return "cuda";
  }
  return detail::cpu::toolchain().is_installed() ? "cpu" : "sim";
}

/// So that the parts of a program that each open the device can pass tensors to each other.
std::shared_ptr<DeviceState> shared_state(std::shared_ptr<Backend> backend) {
  struct Registry {
    detail::Mutex mutex;
    std::map<std::string, detail::Lazy<std::shared_ptr<DeviceState>>> by_name;
  };
  static auto& registry = *new Registry; // Never freed: a static's destructor may open a device.
  std::unique_lock lock(registry.mutex);
  auto& state = registry.by_name[backend->info().name];
  lock.unlock();
  return state.get([&] { return detail::open_state(backend, {}); });
}

} // namespace

std::shared_ptr<DeviceState> detail::open_state(std::shared_ptr<Backend> backend,
                                                const DeviceOptions& options) {
  const DeviceInfo& info = backend->info();
  auto compiler = Compiler::open(info.target.is_cpu() ? cpu::toolchain() : nvrtc::toolchain(),
                                 options, info.is_timed);
  return std::make_shared<DeviceState>(std::move(backend), options, std::move(compiler));
}

Device Device::open() { return open(""); }

Device Device::open(std::string_view name, const DeviceOptions& options) {
  std::shared_ptr<Backend> backend =
      name.empty() ? open_backend(default_name(), options) : open_backend(name, options);
  if (options == DeviceOptions{} && backend->info().has_memory) {
    return Device(shared_state(std::move(backend)));
  }
  return Device(detail::open_state(std::move(backend), options));
}

std::vector<std::string> Device::names() {
  std::vector<std::string> names(detail::cuda::device_count());
  for (std::size_t ordinal = 0; ordinal < names.size(); ++ordinal) {
    names[ordinal] = fmt::format("cuda:{}", ordinal);
  }
  if (detail::cpu::toolchain().is_installed()) {
    names.emplace_back("cpu");
  }
  names.insert(names.end(), {"sim", "dry"});
  return names;
}

} // namespace kiln
