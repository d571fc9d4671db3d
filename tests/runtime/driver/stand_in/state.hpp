// What the model's files share: handles, contexts, and streams with their queued work.
#pragma once

#include "tests/runtime/driver/stand_in/model.hpp"

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

namespace kiln::test::stand_in::model {

inline constexpr int gpu_count = 2;

/// Aborts, naming the call, unless the rule holds.
void require(bool holds, std::string_view complaint);

/// Whether `KILN_TEST_MODEL` names it.
bool has_quirk(std::string_view name);

/// The GPU of this thread's context, which there must be.
int current_gpu();
CUcontext context_of(int gpu);

/// Runs a caller's function once the model is free again, as the driver's own thread would.
void after_call(std::function<void()> callback);

/// A handle is never used again, so a stale one is always found out.
std::uintptr_t new_handle();

/// The live objects of one kind. They are never destroyed, since Kiln's statics may outlast ours.
template <class Handle, class Object> class Table {
public:
  static Handle add(Object object) {
    const auto handle = reinterpret_cast<Handle>(new_handle()); // NOLINT(performance-no-int-to-ptr)
    objects().emplace(handle, std::make_shared<Object>(std::move(object)));
    return handle;
  }

  static const std::shared_ptr<Object>& at(Handle handle) {
    const auto found = objects().find(handle);
    require(found != objects().end(), "a handle has been destroyed, or was never made");
    return found->second;
  }

  static std::shared_ptr<Object> remove(Handle handle) {
    at(handle);
    return objects().extract(handle).mapped();
  }

private:
  static auto& objects() {
    static auto& all = *new std::map<Handle, std::shared_ptr<Object>>;
    return all;
  }
};

using Work = std::function<void()>;

struct Graph {
  /// Whether its capture forbids unsafe calls on every thread.
  bool is_global = false;
  std::vector<Work> work{};
  /// The streams that joined its capture by waiting for one of its events.
  std::vector<CUstream> forks{};
  std::vector<std::shared_ptr<void>> user_objects{};
};
using Graphs = Table<CUgraph, Graph>;

struct Stream {
  /// Captures the work, or queues it.
  void submit(Work work);
  void run_until(std::uint64_t position);
  [[nodiscard]] std::uint64_t end() const { return done + queued.size(); }

  int gpu = 0;
  CUgraph capture = nullptr;
  std::deque<Work> queued{};
  std::uint64_t done = 0;
  std::uint64_t id = new_handle();
};

/// A default stream is that of the current context.
const std::shared_ptr<Stream>& stream_at(CUstream handle);
/// The same for a call that would ruin a capture.
const std::shared_ptr<Stream>& uncaptured_stream_at(CUstream handle);

/// For a call that a capture on another of the host's threads forbids, unless this one is relaxed.
void require_relaxed();

} // namespace kiln::test::stand_in::model
