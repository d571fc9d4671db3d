// The list of named operations: the library's, and those that users register.
#include "kernels/src/common/library.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/operation/driver.hpp"

#include <kiln/ir/quote.hpp>

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/DJB.h>

#include <atomic>
#include <map>

namespace kiln {
namespace detail {
namespace {

/// A node of a list that only grows. It takes no lock, so a fork at any moment leaves it whole.
struct RegistryEntry {
  const std::string name;
  /// Null once its Registration has ended.
  std::atomic<const ops::Operation*> operation;
  RegistryEntry* earlier;
};

/// The latest entry of each list. A call from C looks its operation up, so the lists are short.
using RegistryLists = std::array<std::atomic<RegistryEntry*>, 64>;

std::atomic<RegistryEntry*>& list_for(RegistryLists& lists, std::string_view name) {
  return lists[llvm::djbHash(name) % lists.size()];
}

void add_entry(RegistryLists& lists, const ops::Operation& operation) {
  std::atomic<RegistryEntry*>& latest = list_for(lists, operation.name());
  auto* const entry = new RegistryEntry{operation.name(), &operation, latest};
  while (!latest.compare_exchange_weak(entry->earlier, entry)) {
  }
}

/// Nothing here is ever freed, since Registrations are statics too.
RegistryLists& registry() {
  static RegistryLists& lists = *[] {
    auto* const made = new RegistryLists{};
    for (const auto family :
         {attention_operations, conv_operations, elementwise_operations, index_operations,
          matmul_operations, normalize_operations, random_operations, reduce_operations,
          sample_operations, scan_operations, sort_operations}) {
      for (const ops::Operation& operation : family()) {
        add_entry(*made, *new ops::Operation(operation));
      }
    }
    return made;
  }();
  return lists;
}

/// The latest of that name that meets the condition, or null.
template <class Condition>
RegistryEntry* find_entry(std::string_view name, const Condition& condition) {
  RegistryEntry* entry = list_for(registry(), name);
  while (entry != nullptr && !(entry->name == name && condition(*entry))) {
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
      find_entry(operation_.name(), [](const RegistryEntry& /*entry*/) { return true; });
  if (const Operation* ended = nullptr;
      namesake != nullptr && namesake->operation.compare_exchange_strong(ended, &operation_)) {
    return;
  }
  detail::add_entry(detail::registry(), operation_);
}

Registration::Registration(std::string name, std::string summary, std::size_t operand_count,
                           Launcher launcher)
    : Registration(Operation(std::make_shared<detail::OperationState>(
          Definition<detail::AnyOptions>{
              .name = std::move(name), .summary = std::move(summary), .operands = operand_count},
          std::move(launcher)))) {}

Registration::~Registration() {
  find_entry(operation_.name(), [&](const RegistryEntry& entry) {
    return entry.operation == &operation_;
  })->operation = nullptr;
}

std::vector<const Operation*> operations() {
  std::map<std::string_view, const Operation*> by_name;
  for (const RegistryEntry* entry : detail::registry()) {
    for (; entry != nullptr; entry = entry->earlier) {
      if (const Operation* const operation = entry->operation) {
        by_name.emplace(entry->name, operation);
      }
    }
  }
  const auto sorted = llvm::make_second_range(by_name);
  return {sorted.begin(), sorted.end()};
}

const Operation& find_operation(std::string_view name) {
  const Operation* found = nullptr;
  find_entry(name, [&](const RegistryEntry& entry) {
    found = entry.operation;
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
