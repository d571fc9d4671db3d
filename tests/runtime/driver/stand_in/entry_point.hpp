// One function of the driver, as Kiln reaches it: past the failures, to the model or the driver.
#pragma once

#include "tests/runtime/driver/stand_in/model.hpp"

#include <atomic>
#include <list>

namespace kiln::test::stand_in {

/// What a call does to the count of one kind of thing.
struct Effect {
  const char* thing = nullptr;
  int change = 0;
  /// No caller could try it again, so the call takes effect even when it reports a failure.
  bool survives_failure = false;
};

struct EntryPoint {
  const char* name;
  int version;
  Effect effect;
  /// What Kiln calls.
  void* watched;
  /// What that calls: the model's function, or the real driver's.
  void* target;
  std::atomic<std::int64_t> successes = 0;
};

/// Every function that Kiln loads, with the model's as its target.
std::list<EntryPoint> make_entry_points();

/// What this call is to fail with, or success.
CUresult injected_result(const EntryPoint& entry);

template <auto Model> struct Trampolines;

/// A function of the model gives a status only if it has more than one.
template <class Result, class... Args, Result (*Model)(Args...)> struct Trampolines<Model> {
  static inline EntryPoint* entry = nullptr;

  static CUresult modelled(Args... args) {
    const model::Call call(entry->name);
    if constexpr (std::is_void_v<Result>) {
      Model(args...);
      return CUDA_SUCCESS;
    } else {
      return Model(args...);
    }
  }

  static CUresult watched(Args... args) {
    const CUresult injected = injected_result(*entry);
    if (injected != CUDA_SUCCESS && !entry->effect.survives_failure) {
      return injected;
    }
    const CUresult result = reinterpret_cast<CUresult (*)(Args...)>(entry->target)(args...);
    entry->successes.fetch_add(result == CUDA_SUCCESS ? 1 : 0, std::memory_order_relaxed);
    return injected != CUDA_SUCCESS ? injected : result;
  }
};

} // namespace kiln::test::stand_in
