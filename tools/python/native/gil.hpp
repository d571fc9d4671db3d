// Takes and releases the GIL. Once the interpreter is exiting, Python before 3.14 ends a daemon
// thread that asks for the GIL by unwinding its stack, which aborts the process in C++ frames. Such
// a thread sleeps until the process ends instead, as it does in later versions.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

namespace kiln::python {

[[noreturn]] inline void sleep_until_exit() {
  for (;;) {
    pause();
  }
}

/// Gives `call()`, which may wait for the GIL, as any Python code does.
template <class Call> decltype(auto) sleeping_at_exit(const Call& call) {
  try {
    return call();
  } catch (const abi::__forced_unwind&) {
    sleep_until_exit();
  }
}

/// Releases the GIL for as long as it lives.
class WithoutGil {
public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    sleeping_at_exit([&] { PyEval_RestoreThread(state_); });
  }

private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// Holds the GIL for as long as it lives.
class WithGil {
public:
  WithGil() = default;
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

private:
  PyGILState_STATE state_ = sleeping_at_exit([] {
    if (Py_IsInitialized() == 0 && PyGILState_GetThisThreadState() == nullptr) {
      sleep_until_exit();
    }
    return PyGILState_Ensure();
  });
};

/// Calls a Python function that may run for long.
template <class... Arguments>
nanobind::object call_python(nanobind::handle function, Arguments&&... arguments) {
  return sleeping_at_exit([&] { return function(std::forward<Arguments>(arguments)...); });
}

} // namespace kiln::python
