// The list of named operations: the library's, and those that users register.
#include "kernels/src/common/library.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/operation/driver.hpp"

#include <kiln/ir/quote.hpp>

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <atomic>
#include <map>

namespace kiln {
namespace detail {
namespace {

/// A list that only grows. It takes no lock, so a fork at any moment leaves it whole.
struct RegistryEntry {
  const std::string name;
  /// Null once its Registration has ended.
  std::atomic<const ops::Operation*> operation;
  RegistryEntry* earlier;
};

/// The latest entry. Nothing here is ever freed, since Registrations are statics too.
std::atomic<RegistryEntry*>& latest_entry() {
  static std::atomic<RegistryEntry*> latest = [] {
    RegistryEntry* last = nullptr;
    for (const auto family : {conv_operations, elementwise_operations, matmul_operations,
                              normalize_operations, reduce_operations, scan_operations}) {
      for (const ops::Operation& operation : family()) {
        last = new RegistryEntry{operation.name(), new ops::Operation(operation), last};
      }
    }
    return last;
  }();
  return latest;
}

/// The latest that meets the condition, or null.
template <class Condition> RegistryEntry* find_entry(const Condition& condition) {
  RegistryEntry* entry = latest_entry();
  while (entry != nullptr && !condition(*entry)) {
    entry = entry->earlier;
  }
  return entry;
}

} // namespace
} // namespace detail

namespace ops {

using detail::find_entry;
using detail::RegistryEntry;

Registration::Registration(Operation operation) : operation_(std::move(operation)) {
  RegistryEntry* const namesake =
      find_entry([&](const RegistryEntry& entry) { return entry.name == operation_.name(); });
  if (const Operation* ended = nullptr;
      namesake != nullptr && namesake->operation.compare_exchange_strong(ended, &operation_)) {
    return;
  }
  auto* const entry = new RegistryEntry{operation_.name(), &operation_, detail::latest_entry()};
  while (!detail::latest_entry().compare_exchange_weak(entry->earlier, entry)) {
  }
}

Registration::Registration(std::string name, std::string summary, std::size_t operand_count,
                           Launcher launcher)
    : Registration(Operation(std::make_shared<detail::OperationState>(
          Definition<detail::AnyOptions>{
              .name = std::move(name), .summary = std::move(summary), .operands = operand_count},
          std::move(launcher)))) {}

Registration::~Registration() {
  find_entry([&](const RegistryEntry& entry) {
    return entry.operation == &operation_;
  })->operation = nullptr;
}

std::vector<const Operation*> operations() {
  std::map<std::string_view, const Operation*> by_name;
  for (RegistryEntry* entry = detail::latest_entry(); entry != nullptr; entry = entry->earlier) {
    if (const Operation* const operation = entry->operation) {
      by_name.emplace(entry->name, operation);
    }
  }
  const auto sorted = llvm::make_second_range(by_name);
  return {sorted.begin(), sorted.end()};
}

const Operation& find_operation(std::string_view name) {
  const Operation* found = nullptr;
  find_entry([&](const RegistryEntry& entry) {
    found = entry.name == name ? entry.operation.load() : nullptr;
    return found != nullptr;
  });
  if (found == nullptr) {
    const std::vector<const Operation*> all = operations();
    throw_error(
        ErrorKind::InvalidArgument, "there is no operation {}; name one of {}", quote(name),
        fmt::join(llvm::map_range(all, [](const Operation* other) { return other->name(); }),
                  ", "));
  }
  return *found;
}

} // namespace ops
} // namespace kiln
