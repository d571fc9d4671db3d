// The first level of the cache: from a launch's arguments to the program for their variant.
#include "frontend/src/probe.hpp"
#include "ir/src/default_float_environment.hpp"
#include "ir/src/expansion.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/text/quote.hpp"
#include "runtime/src/bundle/attempt.hpp"
#include "runtime/src/device/launch.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/device/variant_table.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/support/warn.hpp"

#include <kiln/frontend/kernel.hpp>

#include <fmt/core.h>
#include <llvm/ADT/ScopeExit.h>

#include <atomic>

namespace kiln::detail {
namespace {

/// What chooses a variant, besides the arguments. It has no padding, so its bytes can be a key.
struct Setting {
  std::uint64_t device;
  std::array<std::uint16_t, 3> units;
  std::array<std::uint16_t, 3> cluster;
  bool needs_64_bit_indices;
  bool is_overlapping;
  bool is_general;
  std::uint8_t spare = 0;
};
static_assert(std::has_unique_object_representations_v<Setting>);

llvm::StringRef text_of(const Key& key) { return {key.span().data(), key.size()}; }

void finish_key(Arguments& arguments, const Setting& setting) {
  add_bytes(arguments.key, setting);
  for (const Tensor* tensor : arguments.tensors.span()) {
    add_bytes(arguments.key, std::array{static_cast<char>(tensor->dtype()),
                                        static_cast<char>(tensor->vector_size()),
                                        static_cast<char>(tensor->rank())});
  }
  for (const Scalar* scalar : arguments.scalars.span()) {
    add_bytes(arguments.key, scalar->dtype());
  }
}

/// The Builder takes a parameter from anyone, but a launch has arguments only for those declared.
void refuse_extra_parameters(const Function& function, std::size_t declared) {
  if (function.body.size() > declared && function[function.body[declared]].op == Op::Parameter) {
    fail(ErrorKind::InvalidKernel, function[function.body[declared]].location,
         "this parameter has no argument; add it to the kernel's C++ function instead");
  }
}

} // namespace

class Variants::State {
public:
  using Variant = VariantTable::Variant;

  State(std::string name, KernelOptions options)
      : name_(std::move(name)), options_(std::move(options)),
        table_(std::make_shared<VariantTable>(options_.fixed && !options_.bounded
                                                  ? VariantTable::Size::Unbounded
                                                  : VariantTable::Size::Bounded)) {}

  [[nodiscard]] const std::string& name() const { return name_; }

  [[nodiscard]] Request request(const Grid& grid, const Arguments& arguments, Location at) const {
    return {.kernel = name_,
            .grid = grid,
            .tensors = arguments.tensors.span(),
            .scalars = arguments.scalars.span(),
            .location = at};
  }

  /// A hit of a fixed function expands nothing and allocates nothing, except on the simulator. No
  /// lock is held during an expansion.
  Variant find(DeviceState& device, const Request& request, Arguments& arguments,
               const Expand& expand) {
    check_grid(request, device.backend().info().target);
    const Dim3 units = request.grid.units();
    const Dim3 cluster = request.grid.cluster();
    const auto narrow = [](std::int64_t extent) { return static_cast<std::uint16_t>(extent); };
    const bool is_general = is_in_general_plan();
    const Setting setting{
        .device = device.serial(),
        .units = {narrow(units.x), narrow(units.y), narrow(units.z)},
        .cluster = {narrow(cluster.x), narrow(cluster.y), narrow(cluster.z)},
        .needs_64_bit_indices =
            is_general || device.options().force_64_bit_indices || !fits_32_bit_indices(request),
        .is_overlapping =
            is_general || has_overlapping_output(request.tensors, arguments.spaces.span()),
        .is_general = is_general};
    finish_key(arguments, setting);
    if (options_.fixed && !device.backend().info().is_simulator) {
      if (Variant found = table_->find(device, text_of(arguments.key)); found.program != nullptr) {
        return found;
      }
    }
    return find_by_code(device, request, arguments.key,
                        expand_variant(device, request, setting, expand));
  }

private:
  Variant find_by_code(DeviceState& device, const Request& request, Key& key, Function function) {
    const Fingerprint code = fingerprint_of(function);
    if (!options_.fixed) {
      add_bytes(key, code);
    }
    Variant found = table_->find(device, text_of(key));
    if (found.program == nullptr) {
      found = table_->add(device, text_of(key), std::move(function), code);
      warn_of_many_variants(device);
    } else if (found.code != code) {
      fail(ErrorKind::InvalidKernel, request.location,
           "kernel {} expands differently from its last launch with such arguments, and other "
           "devices would run the old code; pass what changed as an argument, or capture it in a "
           "closure that is not declared fixed",
           quote(name_));
    }
    return found;
  }

  [[nodiscard]] Function expand_variant(const DeviceState& device, const Request& request,
                                        const Setting& setting, const Expand& expand) const {
    const DefaultFloatEnvironment environment; // For the constants that the function computes.
    const auto expansion = std::make_shared<Expansion>(
        FunctionHeader{.name = setting.is_general ? name_ + "_general" : name_,
                       .target = device.backend().info().target,
                       .cube_dim = request.grid.units(),
                       .cluster_dim = request.grid.cluster(),
                       .index_dtype = setting.needs_64_bit_indices ? i64 : i32,
                       .strict = options_.strict,
                       .checked = options_.checked,
                       .overlapping = setting.is_overlapping});
    const auto end = llvm::make_scope_exit([&] { expansion->abandon(); });
    Declarer declarer(expansion->builder(), name_, options_.parameter_names, request.location);
    expand(declarer);
    Function function = expansion->finish();
    refuse_extra_parameters(function, request.tensors.size() + request.scalars.size());
    return function;
  }

  void warn_of_many_variants(const DeviceState& device) {
    if (options_.warn_at_variants > 0 && table_->count_added(device) >= options_.warn_at_variants &&
        !has_warned_.exchange(true)) {
      warn(fmt::format("kernel {} has {} variants, each compiled on its own; if a constant "
                       "parameter or a captured value changes from call to call, pass it as an Int "
                       "or a Float",
                       quote(name_), options_.warn_at_variants));
    }
  }

  std::string name_;
  KernelOptions options_;
  std::shared_ptr<VariantTable> table_;
  std::atomic<bool> has_warned_ = false;
};

Variants::Variants(std::string name, KernelOptions options)
    : state_(std::make_shared<State>(std::move(name), std::move(options))) {}

const std::string& Variants::name() const { return state_->name(); }

void Variants::launch(const Stream& stream, const Grid& grid, Arguments& arguments,
                      const Expand& expand, Location at) const {
  const Request request = state_->request(grid, arguments, at);
  const State::Variant variant =
      state_->find(Access::state(stream.device()), request, arguments, expand);
  detail::launch(stream, *variant.program, request);
}

CompiledKernel Variants::compile(const Device& device, const Grid& grid, Arguments& arguments,
                                 const Expand& expand, Location at) const {
  DeviceState& state = Access::state(device);
  return state_->find(state, state_->request(grid, arguments, at), arguments, expand).load(state);
}

} // namespace kiln::detail
