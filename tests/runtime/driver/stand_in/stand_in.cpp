// The library's exports: the two that Kiln looks up by name, and the tests' controls.
#include "tests/runtime/driver/stand_in/stand_in.hpp"

#include "tests/runtime/driver/stand_in/entry_point.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace kiln::test::stand_in {
namespace {

const char* const real_driver = std::getenv("KILN_TEST_REAL_DRIVER");

// Relaxed atomics, since a lock here would order Kiln's threads and hide their races.
std::atomic<std::int64_t> calls = 0;
std::atomic<std::int64_t> first_failing = 0;
std::atomic<std::int64_t> last_failing = -1;
std::atomic<CUresult> failing_result = CUDA_SUCCESS;
std::atomic<const char*> failed_function = "";

void forward(std::list<EntryPoint>& entries) {
  void* library = dlopen(real_driver, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return entries.clear();
  }
  const auto find =
      reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(library, "cuGetProcAddress_v2"));
  for (EntryPoint& entry : entries) {
    find(entry.name, &entry.target, entry.version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
  }
}

std::list<EntryPoint>& entry_points() {
  static auto& entries = *new std::list<EntryPoint>([] {
    std::list<EntryPoint> made = make_entry_points();
    if (forwards()) {
      forward(made);
    }
    return made;
  }());
  return entries;
}

const EntryPoint* find_entry(std::string_view name) {
  const auto found = std::ranges::find(entry_points(), name, &EntryPoint::name);
  return found == entry_points().end() ? nullptr : &*found;
}

} // namespace

bool forwards() { return real_driver != nullptr; }

void arm(Failure failure) {
  calls = 0;
  failed_function = "";
  failing_result = failure.result;
  first_failing = failure.call;
  last_failing = failure.is_sticky ? INT64_MAX : failure.call;
}

std::string disarm() {
  last_failing = -1;
  return failed_function.exchange("");
}

CUresult injected_result(const EntryPoint& entry) {
  constexpr auto relaxed = std::memory_order_relaxed;
  const std::int64_t call = calls.fetch_add(1, relaxed) + 1;
  if (call < first_failing.load(relaxed) || call > last_failing.load(relaxed)) {
    return CUDA_SUCCESS;
  }
  if (call == first_failing.load(relaxed)) {
    failed_function.store(entry.name, relaxed);
  }
  return failing_result.load(relaxed);
}

std::map<std::string, std::int64_t> held() {
  std::map<std::string, std::int64_t> counts;
  for (const EntryPoint& entry : entry_points()) {
    if (entry.effect.thing != nullptr) {
      counts[entry.effect.thing] += entry.effect.change * entry.successes;
    }
  }
  return counts;
}

void* unwatched(const char* name) { return find_entry(name)->target; }

} // namespace kiln::test::stand_in

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own style.
[[gnu::visibility("default")]] CUresult
cuGetProcAddress(const char* name, void** function, int version, cuuint64_t /*flags*/,
                 CUdriverProcAddressQueryResult* /*status*/) {
  const auto* entry = kiln::test::stand_in::find_entry(name);
  *function = entry != nullptr && entry->version == version ? entry->watched : nullptr;
  return CUDA_SUCCESS;
}

[[gnu::visibility("default")]] CUresult cuInit(unsigned flags) {
  const auto* entry = kiln::test::stand_in::find_entry("cuInit");
  return entry == nullptr ? CUDA_ERROR_NO_DEVICE
                          : reinterpret_cast<PFN_cuInit_v2000>(entry->watched)(flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
