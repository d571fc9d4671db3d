// One lock guards the whole model.
#include "tests/runtime/driver/stand_in/state.hpp"

#include <cstdlib>
#include <iostream>
#include <mutex>
#include <utility>

// ThreadSanitizer defines these. Were it to see the lock, every call would order Kiln's threads.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
#pragma GCC visibility push(default)
[[gnu::weak]] void AnnotateIgnoreSyncBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreSyncEnd(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
#pragma GCC visibility pop
}
// NOLINTEND(readability-identifier-naming)

namespace kiln::test::stand_in::model {
namespace {

std::mutex model_mutex;
const char* running_call = "";
auto& callbacks = *new std::vector<std::function<void()>>;

void annotate(void (*annotation)(const char*, int)) {
  if (annotation != nullptr) {
    annotation(__FILE__, __LINE__);
  }
}

} // namespace

Call::Call(const char* name) {
  annotate(AnnotateIgnoreSyncBegin);
  annotate(AnnotateIgnoreWritesBegin);
  model_mutex.lock();
  running_call = name;
}

Call::~Call() {
  std::vector<std::function<void()>> due = std::exchange(callbacks, {});
  model_mutex.unlock();
  annotate(AnnotateIgnoreSyncEnd);
  for (const std::function<void()>& callback : due) {
    callback();
  }
  due = std::vector<std::function<void()>>();
  annotate(AnnotateIgnoreWritesEnd);
}

void require(bool holds, std::string_view complaint) {
  if (!holds) {
    std::cerr << "stand-in driver: in " << running_call << ", " << complaint << '\n';
    std::abort();
  }
}

bool has_quirk(std::string_view name) {
  const char* const quirk = std::getenv("KILN_TEST_MODEL");
  return quirk != nullptr && quirk == name;
}

void after_call(std::function<void()> callback) { callbacks.push_back(std::move(callback)); }

std::uintptr_t new_handle() {
  static std::uintptr_t last = 0x1000;
  return last += 16;
}

} // namespace kiln::test::stand_in::model
