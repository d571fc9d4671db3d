// Completes a launch's key, and looks it up or expands the kernel.
#include "runtime/src/device/variants.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/function/fingerprint.hpp"
#include "runtime/src/support/warn.hpp"

#include <kiln/ir/quote.hpp>

namespace kiln::detail {
namespace {

/// What chooses a variant, besides the arguments. It has no padding, so its bytes can be a key.
struct VariantSetting {
  std::uint64_t device;
  std::array<std::uint16_t, 3> units;
  std::array<std::uint16_t, 3> cluster;
  bool needs_64_bit_indices;
  bool is_overlapping;
  bool is_general;
  bool leaves_units;
};
static_assert(std::has_unique_object_representations_v<VariantSetting>);

llvm::StringRef key_text(const Key& key) { return {key.span().data(), key.size()}; }

void finish_key(Key& key, const Request& request, const VariantSetting& setting) {
  add_bytes(key, setting);
  for (const Tensor* tensor : request.tensors) {
    add_bytes(key, std::array{static_cast<char>(tensor->dtype()),
                              static_cast<char>(tensor->vector_size()),
                              static_cast<char>(tensor->rank())});
  }
  for (const Scalar* scalar : request.scalars) {
    add_bytes(key, scalar->dtype());
  }
}

void add_form(Key& key, const LaunchForm& form) {
  add_bytes(key, std::array{form.has_even_cubes, form.has_many_cubes});
  for (const LaunchForm::TensorForm tensor : form.tensors.span()) {
    add_bytes(key, tensor);
  }
}

} // namespace

Variants::Variants(std::string name, Options options)
    : name_(std::move(name)), options_(options),
      table_(std::make_shared<VariantTable>(options.fixed && !options.bounded
                                                ? VariantTable::Size::Unbounded
                                                : VariantTable::Size::Bounded)) {}

Variants::Variant Variants::find(DeviceState& device, const Request& request, Key& key,
                                 std::span<const Space> spaces, Expand expand) {
  check_grid(request, device.backend().info().target);
  const Dim3 units = request.grid.units();
  const Dim3 cluster = request.grid.cluster();
  const auto narrow = [](std::int64_t extent) { return static_cast<std::uint16_t>(extent); };
  const bool is_general = request.specialization == Specialization::General;
  const VariantSetting setting{
      .device = device.serial(),
      .units = {narrow(units.x), narrow(units.y), narrow(units.z)},
      .cluster = {narrow(cluster.x), narrow(cluster.y), narrow(cluster.z)},
      .needs_64_bit_indices =
          is_general || device.options().force_64_bit_indices || !fits_32_bit_indices(request),
      .is_overlapping = is_general || has_overlapping_output(request.tensors, spaces),
      .is_general = is_general,
      .leaves_units = request.grid.leaves_units()};
  finish_key(key, request, setting);
  const bool has_form = depends_on_form_.load(std::memory_order_relaxed);
  if (has_form) {
    add_form(key, {request, spaces});
  }
  if (!compares_code(device)) {
    if (Variant found = table_->find(device, key_text(key)); found.program != nullptr) {
      return found;
    }
  }
  Function function = expand({.name = is_general ? name_ + "_general" : name_,
                              .target = device.backend().info().target,
                              .cube_dim = units,
                              .cluster_dim = cluster,
                              .index_dtype = setting.needs_64_bit_indices ? i64 : i32,
                              .overlapping = setting.is_overlapping});
  if (!has_form && depends_on_form_.load(std::memory_order_relaxed)) {
    add_form(key, {request, spaces});
  }
  return find_by_code(device, request, key, std::move(function));
}

Variants::Variant Variants::find_by_code(DeviceState& device, const Request& request, Key& key,
                                         Function function) {
  const VariantTable::Code code =
      compares_code(device) ? fingerprint_of(function) : VariantTable::Code{};
  if (!options_.fixed) {
    add_bytes(key, code);
  }
  Variant found = table_->find(device, key_text(key));
  if (found.program == nullptr) {
    found = table_->add(device, key_text(key), std::move(function), code);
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

void Variants::warn_of_many_variants(const DeviceState& device) {
  if (options_.warn_at_variants > 0 && table_->count_added(device) >= options_.warn_at_variants &&
      !has_warned_.exchange(true)) {
    warn(fmt::format("kernel {} has {} variants, each compiled on its own; if a constant "
                     "parameter or a captured value changes from call to call, pass it as an Int "
                     "or a Float",
                     quote(name_), options_.warn_at_variants));
  }
}

} // namespace kiln::detail
