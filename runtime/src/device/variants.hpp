// From a launch's arguments to the program for their variant, for a kernel from any source.
#pragma once

#include "runtime/src/device/launch.hpp"
#include "runtime/src/device/launch_form.hpp"
#include "runtime/src/device/variant_table.hpp"

#include <kiln/runtime/inline_vector.hpp>

#include <llvm/ADT/STLFunctionalExtras.h>

namespace kiln::detail {

/// Finds or makes the variant of one kernel that a launch needs. It is thread-safe.
class Variants {
public:
  using Variant = VariantTable::Variant;
  /// Makes a variant's IR. The header has all that the launch decides.
  using Expand = llvm::function_ref<Function(FunctionHeader)>;

  /// The fields mean what they do in `KernelOptions`.
  struct Options {
    bool fixed = true;
    bool bounded = false;
    int warn_at_variants = 0;
  };

  Variants(std::string name, Options options);

  [[nodiscard]] const std::string& name() const { return name_; }

  /// `key` holds the kernel's constants, and gets the rest. `spaces` are by tensor. A hit of a
  /// fixed function expands nothing and allocates nothing, except on the simulator. No lock is held
  /// during an expansion.
  Variant find(DeviceState& device, const Request& request, Key& key, std::span<const Space> spaces,
               Expand expand);

  /// Makes the `LaunchForm` part of every key from now on. An expansion calls it if it reads one.
  void depend_on_form() { depends_on_form_.store(true, std::memory_order_relaxed); }

private:
  /// Whether each launch expands the function, and what that gives matters.
  [[nodiscard]] bool compares_code(const DeviceState& device) const {
    return !options_.fixed || device.backend().info().is_simulator;
  }
  Variant find_by_code(DeviceState& device, const Request& request, Key& key, Function function);
  void warn_of_many_variants(const DeviceState& device);

  std::string name_;
  Options options_;
  std::shared_ptr<VariantTable> table_;
  std::atomic<bool> has_warned_ = false;
  std::atomic<bool> depends_on_form_ = false;
};

} // namespace kiln::detail
